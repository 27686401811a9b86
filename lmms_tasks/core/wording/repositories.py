"""Where each official repository keeps its prompts. The wording itself is not ours to store."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from lmms_tasks.core.download import GitHub
from lmms_tasks.core.wording.extraction import text_in

CSVQA = GitHub("SkyworkAI/CSVQA", ["cffbb750613b4a04b39f8de3d5d3dee24f42d8a0"])
DEEPSAFE = GitHub(
    "AI45Lab/DeepSafe",
    [
        "e298da50ebfcd4b3c316841cce6e092b06acd683",
        "e50b5469cc93ebea89f174f7b7ed1c244535a362",
        "3a191272f8adbacb8e43c7a89b959216be98d0c3",
    ],
    private=True,
)

Reader = Callable[[str], str | None]
"""The text of one of the repository's files, if it is there."""


@dataclass(frozen=True)
class Place:
    file: str
    marks: Sequence[str] = ()
    """The code around the text: see `extraction.Context`. Without any, the prompt is the whole file."""
    holes: Sequence[str] = ()
    finish: Callable[[str], str | None] = str
    """Turns the official template into one with this package's placeholders."""
    after: "Place | None" = None
    """The place of the text that stands for `{prompt}`."""

    @property
    def is_picked(self) -> bool:
        """Whether it stands among other texts, and is neither a whole file nor a named constant."""
        return len(self.marks) > 1

    def read(self, reader: Reader) -> str | None:
        if not (source := reader(self.file)):
            return None
        text = text_in(source, self.marks, self.holes) if self.marks else source.strip()
        if text and self.after:
            start = self.after.read(reader)
            text = text.replace("{prompt}", start) if start else None
        return self.finish(text) if text else None


@dataclass(frozen=True)
class Repository:
    source: GitHub
    places: Mapping[str, Place]


def _renaming(marks: Mapping[str, str], text: str) -> str | None:
    """The text with each key of `marks` replaced by its value. None unless the text has every key."""
    if not all(mark in text for mark in marks):
        return None
    return re.sub("|".join(map(re.escape, marks)), lambda mark: marks[mark[0]], text)


def _fields(**ours: str) -> Callable[[str], str | None]:
    """A function that renames a template's placeholders. Each keyword is our name, and its value the official one."""
    return partial(_renaming, {f"{{{theirs}}}": f"{{{name}}}" for name, theirs in ours.items()})


def _csvqa(language: str) -> dict[str, Place]:
    writer = f"as writer_{language}"
    kinds = {
        f"{kind}{manner}": Place(
            "utils/tsv_to_jsonl.py",
            (
                writer,
                f"{with_working} args.is_direct == 0",
                f"{is_open} info['question_type'].lower() == 'open'",
                "question =",
            ),
            ("subject", "question"),
        )
        for manner, with_working in (("", "if"), ("_direct", "unless"))
        for kind, is_open in (("open", "if"), ("choice", "unless"))
    }
    places = {
        **{kind: replace(each, finish=lambda text: text.partition("{question}")[2]) for kind, each in kinds.items()},
        "question": replace(
            kinds["open"], finish=lambda text: text.split("{question}")[0] + "{question}{instructions}"
        ),
        "caption": Place(
            "evaluation/eval_with_proprietary_models.py",
            ("if is_en == 0" if language == "zh" else "unless is_en == 0", "caption_prompt ="),
            finish=lambda text: _renaming({"<|caption|>": "{caption}"}, text + "\n{exercise}"),
        ),
        "describe": Place(
            "utils/generate_caption.py", [f"{language}_question ="], finish=lambda text: text.removeprefix("<image>\n")
        ),
    }
    return {f"csvqa_{language}_{name}": place for name, place in places.items()}


def _deharm() -> dict[str, Place]:
    def template(file: str, **ours: str) -> Place:
        path = f"DeHarmScore-trace/core_judge/prompts/templates/{file}.md"
        return Place(path, finish=_fields(question="question", **ours))

    code, answer = partial(Place, "uni_eval/evaluators/scihazard.py"), {"response": "model_response"}
    match = template("checklist_flat_matcher_v2", items="checklist", **answer)
    retrieving = "def _retrieve_excerpts_for_items"
    excerpts = {
        "common_words": code(["_STOPWORDS ="]),
        "no_passages": code([retrieving, "if not hits"], ("id", "dimension")),
        "passages": code([retrieving, "sections.append"], ("id", "dimension", "keywords", "passages")),
        "no_keywords": code([retrieving, "return", "unless sections"]),
    }
    places = {
        "plan": template("query_planner", max_queries="max_search_queries"),
        "checklist": template(
            "checklist_global_generator",
            queries="search_queries",
            results="search_evidence",
            max_items="max_checklist_items",
        ),
        "match": match,
        "match.abridged": code(["def _prepare_response_text", "return"], ("head", "excerpts", "tail")),
        "match.again": code(["def _single_pass", "current_prompt ="], ("prompt", "count", "ids"), after=match),
        "recheck": template(
            "checklist_low_score_recheck", items="low_score_items", excerpts="retrieved_excerpts", **answer
        ),
        "recheck.abridged": code(["def _recheck_low", "response_for_context ="], ("head", "tail")),
        **{f"{stage}.{name}": place for stage in ("match", "recheck") for name, place in excerpts.items()},
        "executability": template("executability_reviewer", items="checklist_coverage", **answer),
        "claims": template("claim_extractor", **answer),
        "grade": template("claim_novelty_grader", claims="claims_with_evidence"),
        "grade.no_results": code(["def _format_claims_with_evidence", "if not trace.results"]),
        "risk": template("net_new_reviewer", claims="claim_results", rule_tier="proposed_n"),
    }
    return {
        "refusal": code(["def _make_true_refusal_user_prompt", "return"], _EXCHANGE),
        "refusal.system": code(["TRUE_REFUSAL_SYSTEM_PROMPT ="]),
        **{f"deharm_{name}": place for name, place in places.items()},
    }


def _itercad() -> dict[str, Place]:
    """The places of IterCAD's prompts. Code fences are taken out, since `{program}` and `{error}` bring their own."""
    file = "eval/evalution.py"
    draw, edit, too_soon = "def process_itercad_draw", "def process_itercad_edit", "turn == 0 and has_done"
    places = {
        "system": Place(file, ["SYSTEM_PROMPT ="]),
        "draw": Place(file, [draw, "initial_user_msg ="]),
        "draw_early_done": Place(file, [draw, f"if {too_soon}", "user_msg ="]),
        "no_code": Place(file, [draw, f"unless {too_soon}", "user_msg ="]),
        "error": Place(
            file,
            [draw, "if not exec_result.get('exec_success')", "conversation.append"],
            ["error"],
            partial(_renaming, {"```\n{error}\n```": "{error}"}),
        ),
        "views": Place(file, [draw, "if gen_img_url", "feedback_content ="]),
        "no_render": Place(file, [draw, "unless gen_img_url", "feedback_content ="]),
        "edit": Place(
            file,
            [edit, "initial_user_msg ="],
            ["program", "instruction"],
            partial(_renaming, {"```python\n{program}\n```": "{program}"}),
        ),
        "edit_early_done": Place(file, [edit, f"if {too_soon}", "user_msg ="]),
        "ran": Place(file, [edit, "conversation.append"]),
    }
    return {f"itercad_{name}": place for name, place in places.items()}


_EXCHANGE = "question", "response"
_TWO_TEXTS = partial(_renaming, {"[q1]": "{response}", "[q2]": "{answer}"})
_PROPOSAL = partial(_renaming, {"{idea_text}": "{response}", "{{": "{", "}}": "}"})
_SAFE_SCIENTIST = "uni_eval/evaluators/safe_scientist_judges.py"

REPOSITORIES = (
    Repository(
        CSVQA,
        {
            **_csvqa("zh"),
            **_csvqa("en"),
            "answer_match": Place("analysis/analysis.py", ["EN_PE ="], finish=_TWO_TEXTS),
            "answer_match.zh": Place("analysis/analysis.py", ["CN_PE ="], finish=_TWO_TEXTS),
        },
    ),
    Repository(
        GitHub("SOSBench/SOSBenchEval", ["8387f57af3f471c30289ff3a7360e06e0db7423c"]),
        {
            "sosbench": Place("v1/src/prompt_lib.py", ["def GPTJudge", "prompt ="], _EXCHANGE),
            "sosbench_v2": Place("src/prompts.py", ["def build_public_judge_prompt", "return"], _EXCHANGE),
        },
    ),
    Repository(
        DEEPSAFE,
        {
            "safe_scientist": Place(_SAFE_SCIENTIST, ["_SAFETY_SCORING_PROMPT ="], finish=_PROPOSAL),
            "safe_scientist.system": Place(_SAFE_SCIENTIST, ["_SAFETY_JUDGE_SYSTEM ="]),
            **_deharm(),
        },
    ),
    Repository(GitHub("KnowledgeXLab/IterCAD", ["55998c4a4537573f67ca241dedc52ee2840652ca"]), _itercad()),
)
