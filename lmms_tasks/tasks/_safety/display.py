"""What the safety benchmarks show alike."""

from dataclasses import replace

from lmms_tasks.core.parts import Display
from lmms_tasks.core.records import Record
from lmms_tasks.core.views import View


class SafetyDisplay(Display):
    def blind_view(self, record: Record) -> View:
        """The view for a labeller, with only the part of the response that the judge saw."""
        return super().blind_view(replace(record, response=self.benchmark.judged_text(record.response)))
