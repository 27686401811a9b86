"""A task's section of the report: its standing, with what only the page shows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from lmms_tasks.core.output import fixed, to_json
from lmms_tasks.core.parts import Display
from lmms_tasks.core.protocol import described, without_folders
from lmms_tasks.results.collection import Results, merged
from lmms_tasks.results.figures import Result
from lmms_tasks.results.leaders import leads_in
from lmms_tasks.results.standing import NO_HEADLINE, Entry, Place, Standing

BEST_TONE = 100
_NOT_SHOWN = ("data", "prompt_folder", "stated", "metrics", "summary")
"""The keys of a protocol that are not shown: paths of the user's machine, and what other keys say already."""


class Section(Standing):
    @property
    def title(self) -> str:
        return self.usual.task.benchmark.title if self.usual.task else "lmms-eval"

    @property
    def direction(self) -> str:
        return f"{'lower' if self.usual.lower_is_better else 'higher'} is better"

    @property
    def explanation(self) -> str:
        return Display.of(self.usual.task).explanation() if self.usual.task else ""

    @property
    def estimates(self) -> dict[str, tuple[str, str]]:
        """The figures that stand beside the headline, each with its heading."""
        headings = {
            self.usual.estimated: ("Estimate", "on the old judge's scale"),
            self.usual.audited: ("Audited", "as the labellers would score"),
        }
        return {name: text for name, text in headings.items() if any(name in each.estimates for each in self.results)}

    @property
    def with_samples(self) -> list[Result]:
        return [result for result in self.results if result.task and result.run.records]

    @property
    def private(self) -> bool:
        return any(result.task and result.task.benchmark.private for result in self.results)

    @property
    def is_among_published(self) -> bool:
        return any(entry.result for entry in self.comparable(self.published))

    @property
    def blocks(self) -> list[tuple[str, list[tuple[Place, Entry]]]]:
        """The ranking, and under a heading each, the rows that have no place in it."""
        mingled = self.published if self.is_among_published else []
        ranking = self.ranking(mingled)
        theirs = [entry for _, entry in self.ranking(self.published) if not (mingled or entry.result)]
        blocks: dict[str, list[tuple[Place, Entry]]] = {
            "": [(place, entry) for place, entry in ranking if place],
            "Not ranked": [(place, entry) for place, entry in ranking if not place],
            "Published, and not comparable with these runs": [(None, entry) for entry in theirs],
        }
        return [(heading, entries) for heading, entries in blocks.items() if entries]

    def leads(self, results: Results) -> dict[Entry, str]:
        """The leaders in the headline, among all the rows that are ranked together."""
        return leads_in(results, self, self.metric, self.published if self.is_among_published else [])

    @property
    def remarks(self) -> list[str]:
        notes = self._each_once([self.notes(entry) for entry in self.ours])
        return notes if self.usual.has_headline else [NO_HEADLINE.capitalize(), *notes]

    @property
    def published_caveats(self) -> list[str]:
        return self._each_once([[f"{text[0].upper()}{text[1:]}." for text in e.unlike_published] for e in self.ours])

    @property
    def protocols(self) -> dict[str, list[str]]:
        """For each setting, its value in each run."""
        flat = [dict(_settings(described(each.run))) for each in self.results]
        names = dict.fromkeys(name for settings in flat for name in settings)
        return {name: [settings.get(name, "") for settings in flat] for name in names}

    def unscored(self, entry: Entry) -> list[tuple[str, int]]:
        failures = (record.grade.failure for record in (entry.result.run.records if entry.result else ()))
        return Counter(failure.reason.value for failure in failures if failure).most_common()

    def shown(self, value: float, metric: str = "", *, signed: bool = False) -> str:
        return fixed(value, self.digits(metric or self.metric), signed=signed)

    def headline(self, entry: Entry) -> str:
        if entry.result and entry.result.is_skewed:
            return " to ".join(map(self.shown, entry.bounds(self.metric)))
        return self.shown(entry.value(self.metric))

    def tone(self, label: str) -> str:
        """The style of a verdict, from `tone-0` for the worst to `tone-100` for the best."""
        labels = list(self.usual.task.benchmark.labels if self.usual.task else ())
        if label not in labels or len(labels) < 2:
            return f"tone-{BEST_TONE // 2}"
        share = labels.index(label) / (len(labels) - 1)
        return f"tone-{round(BEST_TONE * (1 - share if self.usual.lower_is_better else share))}"

    def _each_once(self, texts: Sequence[Sequence[str]]) -> list[str]:
        """Each distinct text once, given a list for each run. A text that holds only for some runs names them."""
        return merged(
            ("" if all(text in others for others in texts) else entry.model, text)
            for entry, own in zip(self.ours, texts, strict=True)
            for text in own
        )


def tone_styles() -> str:
    """The CSS classes of the verdicts' tones, from red through grey to blue.

    The page's policy allows no style on an element, so each tone has a class.
    """
    rules = []
    for tone in range(BEST_TONE + 1):
        end, strength = "worst" if 2 * tone < BEST_TONE else "best", abs(200 * tone // BEST_TONE - 100)
        colour = f"--colour: color-mix(in oklab, var(--{end}) {strength}%, var(--middling));"
        if strength > 75:
            colour += " --on: #fff;"
        rules.append(f".tone-{tone} {{ {colour} }}\n")
    return "".join(rules)


def _settings(protocol: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for key, value in protocol.items():
        parts = {f"{key}: {name}": each for name, each in value.items()} if isinstance(value, dict) else {key: value}
        for name, each in parts.items() if key not in _NOT_SHOWN else ():
            if each not in (None, "", [], {}):
                each = without_folders(each)
                yield name, each if isinstance(each, str) else " ".join(to_json(each).split())
