"""What format 1 stored must open, whole, for ever. Never regenerate format1/, which is made from corpora/sample."""

import json
import shutil
from pathlib import Path

import numpy as np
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


def test_it_opens_whole_and_judges_as_before(opened):
    expected = json.loads((FORMAT1 / "expected.json").read_text())
    assert opened.history().total == 83
    assert np.array_equal(opened.memory.counts, opened.journal_sum())
    for user, scores in expected["log_odds"].items():
        labels = ["spam" if log_odds > 0 else "ham" for log_odds in scores]
        assert [opened.verdict(raw, user).label for raw in sample("demo")] == labels


def test_todays_code_gives_the_stored_identities_and_tokens(opened):
    for raw in sample("ham") + sample("spam"):
        today = opened.judge.read(raw).sample()
        lesson = opened.writer.lessons.current(today.identity, "")
        assert (lesson.fingerprint, lesson.heading) == (today.fingerprint, today.heading)
        assert opened.writer.journal.tokens(lesson) == today.tokens
