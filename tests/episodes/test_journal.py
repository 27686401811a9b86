"""The journal and the scheduler, on an environment that has nothing to do with CAD."""

import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judges import Reason, Unscored
from lmms_tasks.core.older_formats import EarlierEpisodes
from lmms_tasks.episodes.environment import Message, Outcome
from lmms_tasks.episodes.episode import Episode
from lmms_tasks.episodes.journal import Journal, Reply
from lmms_tasks.episodes.scheduling import _Schedule, play
from lmms_tasks.episodes.transcript import Attempt, LoggedTurn, Transcript


class Echo:
    def __init__(self, name):
        self.name = name

    def identity(self):
        return self.name

    def opening(self):
        return [Message("user", self.name)]

    def step(self, earlier, reply):
        if self.name == "faulty":
            raise KeyError(reply)
        return Outcome({"said": reply}, "Go on.", len(earlier) == 2, {"png": reply.encode()})

    def conclude(self, turns):
        return {"last": turns[-1]["said"]}


class Parrot:
    """Each reply extends the picture that came with the last feedback."""

    calls_at_once = 1

    def __init__(self, word, batch_size=1):
        self.word, self.batch_size, self.batches = word, batch_size, []

    def reply(self, prompts):
        self.batches.append(len(prompts))
        if any(messages[0].text == "too long" for _, messages in prompts):
            return [Unscored(Reason.GENERATION_FAILED, "out of memory")] * len(prompts)
        return [Reply((messages[-1].picture or b"").decode() + self.word) for _, messages in prompts]

    def finish(self):
        pass


def played(folder, model, names=("one", "two"), player="parrot"):
    journal = Journal(Path(folder), player)
    episodes = [Episode(Echo(name), 0, journal, tuple) for name in names]
    play(episodes, model, 2, lambda _: None)
    return episodes


def test_only_the_same_player_resumes(tmp_path):
    played(tmp_path, Parrot("a"))
    assert played(tmp_path, again := Parrot("b"))[0].conclusion == {"last": "aaa"}
    assert again.batches == []
    assert played(tmp_path, Parrot("b"), player="other")[0].conclusion == {"last": "bbb"}


def test_an_earlier_journal_is_taken_over_once(tmp_path):
    played(tmp_path / "earlier", Parrot("a"))
    for folder, last in (("first", "aaa"), ("first", "aaa"), ("second", "bbb")):
        journal = Journal(tmp_path / folder, "parrot", EarlierEpisodes(tmp_path / "earlier", once=True))
        play([episode := Episode(Echo("one"), 0, journal, tuple)], Parrot("b"), 1, lambda _: None)
        assert episode.conclusion == {"last": last}


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 200), st.none() | st.binary(max_size=9)), max_size=4))
def test_a_damaged_journal_never_splices_conversations(damages):
    with tempfile.TemporaryDirectory() as folder:
        played(folder, Parrot("a"))
        files = sorted(Path(folder).rglob("*.json"))
        for which, place, junk in damages:
            content = (file := files[which % len(files)]).read_bytes()
            file.write_bytes(content[:place] if junk is None else content[:place] + junk + content[place + 1 :])
        for episode in played(folder, Parrot("b")):
            first, second, third = (turn.reply for turn in episode.turns)
            assert (third[:1], third[:2], episode.conclusion) == (first, second, {"last": third})
            assert "ba" not in third


def test_a_turn_that_shows_another_picture_leads_to_another_conversation(tmp_path):
    journal = Journal(tmp_path, "parrot")
    turns = [journal.write_turn("key", "Hi", Outcome({}, "Look.", files={"png": shown})) for shown in (b"a", b"b")]
    assert len({journal.next_key(turn) for turn in turns}) == 2


def test_a_reply_is_kept_even_if_its_step_fails(tmp_path):
    assert played(tmp_path, Parrot("a"), ["faulty"])[0].failure.reason is Reason.INTERNAL
    assert "'a'" in played(tmp_path, again := Parrot("b"), ["faulty"])[0].failure.detail
    assert again.batches == []


def test_a_journal_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert played(tmp_path / "file", Parrot("a"))[1].conclusion == {"last": "aaa"}


def test_batches_are_filled(tmp_path):
    played(tmp_path, model := Parrot("a", batch_size=64), list("abcde"))
    assert model.batches == [5, 5, 5]


def test_a_request_that_sinks_its_batch_fails_alone(tmp_path):
    episodes = played(tmp_path, Parrot("a", batch_size=4), ["one", "too long", "two"])
    assert [bool(episode.failure) for episode in episodes] == [False, True, False]


def test_a_slow_step_holds_up_no_other_episode(tmp_path):
    another_ended = threading.Event()

    class Slow(Echo):
        def step(self, earlier, reply):
            assert another_ended.wait(60)
            return super().step(earlier, reply)

    episodes = [Episode(each, 0, Journal(tmp_path, "parrot"), tuple) for each in (Slow("one"), Echo("two"))]
    play(episodes, Parrot("a"), 2, lambda _: another_ended.set())
    assert [episode.conclusion for episode in episodes] == [{"last": "aaa"}] * 2


def test_earlier_episodes_go_first_but_the_last_ones_go_turn_by_turn():
    episodes = [SimpleNamespace(replies=[None] * played) for played in (1, 2, 2, 1, 2, 0)]
    schedule = _Schedule(episodes, Parrot("a", batch_size=2), lambda _: None)
    assert sorted(range(6), key=schedule._ticket) == [0, 1, 5, 3, 2, 4]


def test_an_interrupt_ends_the_play(tmp_path):
    class Interrupted(Parrot):
        def reply(self, prompts):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        played(tmp_path, Interrupted("a"))


def test_the_first_format_of_transcripts_stays_readable():
    stored = (
        '{"version": 1, "failure": null, "folder": "/run", "attempts": [{"turns": [{"reply": "Hi", "facts": {"n": 1}, '
        '"feedback": null, "files": {"png": "a.png"}}], "conclusion": {"iou": 1}}]}'
    )
    expected = Transcript([Attempt([LoggedTurn("Hi", {"n": 1}, None, {"png": "a.png"})], {"iou": 1})], None, "/run")
    assert Transcript.from_json(stored) == expected
    for length in range(len(stored)):
        assert Transcript.from_json(stored[:length]).failure.reason is Reason.BAD_DATA
    assert "Upgrade" in Transcript.from_json('{"version": 3}').failure.detail
