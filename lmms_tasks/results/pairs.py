"""Two runs on all the tasks that both have. Every command takes its verdicts from here."""

from collections.abc import Mapping
from functools import cached_property

from lmms_tasks.core.output import fixed
from lmms_tasks.results.causes import Split
from lmms_tasks.results.comparison import Change, Comparison, decide
from lmms_tasks.results.figures import Group

FAMILY = "Verdicts are corrected for the number of tasks that the two runs share."


class RunPair:
    """The comparisons of two runs on all their shared tasks, with verdicts that are corrected together.

    The tasks' headlines are one family of tests, and all their groups are a second.

    Neither depends on what else is shown, so two runs get the same verdict wherever they meet.
    """

    def __init__(self, comparisons: Mapping[str, Comparison]) -> None:
        self.comparisons = comparisons
        self.splits = {task: Split(comparison) for task, comparison in comparisons.items()}
        decide(comparison.overall for comparison in comparisons.values())

    @cached_property
    def groups(self) -> dict[str, dict[Group, Change]]:
        groups = {task: comparison.of_groups() for task, comparison in self.comparisons.items()}
        decide(change for changes in groups.values() for change in changes.values())
        return groups

    def change(self, task: str, metric: str) -> Change:
        """The change of a metric in a task. Only a headline, of all questions or of a group, is tested."""
        comparison = self.comparisons[task]
        if metric == comparison.first.metric:
            return comparison.overall
        group = comparison.first.group_of(metric) if comparison.can_pair else None
        return self.groups[task][group] if group else comparison.unpaired(metric)

    def places(self, task: str) -> list[Group]:
        """The groups in which a task's difference lies."""
        return self.splits[task].places(self.groups[task]) if self.comparisons[task].overall.is_clear else []

    def explanation(self, task: str, digits: int) -> str:
        """Why a task has its verdict, in a sentence or two. Empty without one, or without our own logs."""
        split = self.splits[task]
        if not (self.comparisons[task].overall.is_clear and split.kinds):
            return ""
        causes = ", ".join(f"{size} {cause.name}" for cause, size in split.sizes(digits))
        return (
            f"{split.opening(digits)} {causes or 'no kind of failure stands out'}. {self.where(task, digits)}".rstrip()
        )

    def where(self, task: str, digits: int) -> str:
        """A sentence on the groups in which a task's difference lies. Empty if it has no groups."""
        changes = self.groups[task]
        places = [
            f"{': '.join(group).replace('_', ' ')} ({fixed(changes[group].difference, digits, signed=True)})"
            for group in self.places(task)
        ]
        if places:
            return f"It is largest in {', '.join(places)}."
        return "No group stands out." if changes else ""
