"""CSVQA as a `Benchmark`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from judges import Judge, SetupError
from lmms_tasks.benchmark import Benchmark
from lmms_tasks.files.hub import download_dataset
from lmms_tasks.metrics import Figures
from lmms_tasks.records import Grade, Record, Run, Sample
from lmms_tasks.settings import existing_path, optional
from lmms_tasks.tasks.csvqa import marking, official
from lmms_tasks.tasks.csvqa.captions import Captions, read_captions, require_captions
from lmms_tasks.tasks.csvqa.data import SUBJECTS, Exercise, load_exercises
from lmms_tasks.views import Published

DATA = optional("CSVQA_DATA", existing_path, "`csvqa_data.tsv`, from the hub's Skywork/CSVQA or its GitHub repository.")
CAPTIONS = optional("CSVQA_CAPTIONS", existing_path, "The `captions.json` that `lmms-tasks captions` writes.")

# Overall accuracy in the paper's Table 10 (reasoning, with the judge fallback) and Table 9 (direct).
PUBLISHED = {
    "o1": (49.6, None),
    "Gemini2.0-flash": (44.1, 32.3),
    "Qwen2.5-VL-72B": (38.5, 37.3),
    "QVQ-72B": (36.6, 35.1),
    "GPT-4o": (23.6, 19.7),
    "LLaVA1.5-13B": (7.5, 13.6),
    "Fuyu-8B": (4.9, 6.8),
}


class Csvqa(Benchmark):
    title = "CSVQA"
    headline = "accuracy"
    scale = 100
    data = DATA
    own_settings = (CAPTIONS, marking.FALLBACK, marking.CHECK_EXPLANATIONS)
    published_judge = "gpt-4o"
    labels = marking.LABELS

    def __init__(self, task: str, language: str, shown: str, direct: bool) -> None:
        """`shown` is `image`, `caption`, or `text` for neither."""
        super().__init__(task)
        self.language, self.shown, self.direct = language, shown, direct

    def load(self, path: Path) -> list[Sample]:
        exercises = load_exercises(path)
        captions = self._captions(exercises) if self.shown == "caption" else {}
        return [self._sample(exercise, captions) for exercise in exercises]

    def grade(self, sample: Sample, response: str, judge: Judge) -> Grade:
        return marking.mark(sample, response, judge)

    def metrics(self, records: Sequence[Record]) -> Figures:
        return marking.accuracies(records)

    def complete(self, sample: Sample) -> Sample:
        """Official files lack the worked solutions."""
        if not (marking.CHECK_EXPLANATIONS.get() and sample.facts.get("from_official_file")):
            return sample
        for exercise in load_exercises(self.locate()):
            if exercise.id == sample.id:
                return replace(sample, facts=self._facts(exercise))
        raise SetupError(f"{self.locate()} has no question {sample.id}. Set {DATA.name} to the data that was used.")

    def download(self) -> Path:
        return download_dataset("Skywork/CSVQA", ["*csvqa_data.tsv"], instead=DATA)

    def typical_response(self, sample: Sample) -> str:
        working = "" if self.direct else "One step of the working follows from another. " * 50
        return working + (f"\\boxed{{{sample.target}}}" if sample.facts["options"] else "Some phrase.")

    @classmethod
    def read_official(cls, path: Path) -> list[Run]:
        return official.read(path)

    def write_official(self, runs: Sequence[Run], folder: Path) -> list[Path]:
        return official.write(runs, folder, self.language, self.shown, self.direct)

    def published(self, run: Run) -> Published | None:
        if self.shown != "image":
            return None
        results = {model: result for model, both in PUBLISHED.items() if (result := both[self.direct])}
        caveats = ["our prompts are worded differently, and the paper does not say which language it used."]
        if run.judged_by != self.published_judge:
            caveats.append(f"the judge is {run.judged_by or 'not known'}, and theirs was {self.published_judge}.")
        rows: list[dict[str, str | float]] = [{"model": name, "accuracy": value} for name, value in results.items()]
        return Published("CSVQA (arXiv:2505.24120), a selection from Tables 9 and 10", rows, caveats)

    def _captions(self, exercises: Sequence[Exercise]) -> Captions:
        if (path := CAPTIONS.get()) is None:
            raise SetupError(f"{self.task} needs captions. Set {CAPTIONS.name}. {CAPTIONS.help}")
        captions = read_captions(path)
        require_captions(captions, exercises, self.language, path)
        return captions

    def _sample(self, exercise: Exercise, captions: Captions) -> Sample:
        def render(name: str, **fields: str) -> str:
            return self.prompts.render(f"csvqa_{self.language}_{name}", **fields)

        wording = exercise.wordings[self.language]
        (subject,) = exercise.groups["subject"]
        prompt = render(
            "question",
            subject=SUBJECTS[subject] if self.language == "zh" else subject.lower(),
            question=wording.question,
            instructions=render(("choice" if wording.options else "open") + ("_direct" if self.direct else "")),
        )
        if self.shown == "caption":
            prompt = render("caption", caption=captions[exercise.id][self.language][0], exercise=prompt)
        picture = exercise.picture if self.shown == "image" else None
        return Sample(exercise.id, prompt, exercise.answer, picture, exercise.groups, self._facts(exercise))

    def _facts(self, exercise: Exercise) -> dict[str, object]:
        wording = exercise.wordings[self.language]
        return {"question": wording.question, "options": wording.options, "explanation": wording.explanation}
