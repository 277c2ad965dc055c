"""What format 1 stored must open, whole, for ever. Never regenerate format1/, which is made from corpora/sample."""

import json
import shutil
from pathlib import Path

import pytest

from spamd.learning.restore import restore
from spamd.learning.shared_memory import SLOT_BITS
from spamd.mailboxes.files import read_messages
from spamd.settings.schema import Settings
from tests.learning.node import Node

FORMAT1 = Path(__file__).with_name("format1")
SAMPLE = Path(__file__).parents[2] / "corpora" / "sample"


def sample(name):
    return [item.raw for item in read_messages(str(SAMPLE / f"{name}.mbox"), 1 << 20)]


@pytest.fixture(params=["journal", "backup"])
def opened(request, tmp_path):
    if request.param == "journal":
        shutil.copy(FORMAT1 / "journal.db", tmp_path)
    else:
        restore(Settings(state_dir=str(tmp_path)), FORMAT1 / "backup", replace=False)
    return Node(tmp_path, slot_bits=SLOT_BITS)


def test_it_opens_whole_and_scores_as_before(opened):
    expected = json.loads((FORMAT1 / "expected.json").read_text())
    assert (opened.digest, opened.history().total) == (expected["digest"], 83)
    for user, scores in expected["log_odds"].items():
        assert [opened.verdict(raw, user).log_odds for raw in sample("demo")] == pytest.approx(scores, abs=1e-3)


def test_todays_code_gives_the_stored_identities_and_tokens(opened):
    for raw in sample("ham") + sample("spam"):
        today = opened.judge.read(raw).sample()
        lesson = opened.writer.lessons.current(today.identity, "")
        assert (lesson.fingerprint, lesson.heading) == (today.fingerprint, today.heading)
        assert opened.writer.journal.tokens(lesson) == today.tokens
