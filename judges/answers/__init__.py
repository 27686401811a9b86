"""Matching a response with a known answer: by rule where a careful grader would be sure, else by a judge."""

from judges.answers.choice import Reading, read_choice
from judges.answers.matching import judge_answer, judge_reasoning
from judges.answers.short import match_short_answer

__all__ = ["Reading", "judge_answer", "judge_reasoning", "match_short_answer", "read_choice"]
