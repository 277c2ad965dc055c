"""What each format stored must open, whole, for ever. Never regenerate format*/, which are made from corpora/sample."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from spamd.learning import requests
from spamd.learning.restore import restore
from spamd.learning.shared_memory import SLOT_BITS
from spamd.settings.schema import Settings
from spamd.store.listing import Listing
from spamd.tokens.tokenizer import unpack
from tests.learning.node import Node
from tests.store.pin_format import correspondents, described, pin, sample

FORMAT1, *LATER_FORMATS = sorted(Path(__file__).parent.glob("format*"))
COUNTS_IN_0_1_0 = "1cfcf9262802d8eb7654e72fca9ef139"  # The start of the SHA-256 of that release's table for format1/.
each_file = pytest.mark.parametrize("file", ["journal.db", "backup"])


def opened(stored, state):
    state.mkdir(exist_ok=True)
    if stored.name == "backup":
        restore(Settings(state_dir=str(state)), stored, replace=False)
    else:
        shutil.copy(stored, state)
    return Node(state, slot_bits=SLOT_BITS)


def assert_hashes_are_todays(node):
    for raw in sample("ham") + sample("spam"):
        today = node.judge.read(raw).sample()
        lesson = node.writer.lessons.current(today.identity, "")
        assert (lesson.fingerprint, lesson.heading) == (today.fingerprint, today.heading)
        stored, fresh = unpack(node.writer.journal.tokens(lesson)), unpack(today.tokens)
        assert stored.bounds == fresh.bounds and np.array_equal(stored.values, fresh.values)


@each_file
def test_format_1_opens_whole_and_judges_as_before(file, tmp_path):
    node, expected = opened(FORMAT1 / file, tmp_path), json.loads((FORMAT1 / "expected.json").read_text())
    assert node.history().total == 83
    assert np.array_equal(node.memory.counts, node.journal_sum())
    assert hashlib.sha256(node.memory.counts.data).hexdigest().startswith(COUNTS_IN_0_1_0)
    for user, scores in expected["log_odds"].items():
        labels = ["spam" if log_odds > 0 else "ham" for log_odds in scores]
        assert [node.verdict(raw, user).label for raw in sample("demo")] == labels
    assert_hashes_are_todays(node)


@each_file
@pytest.mark.parametrize("folder", [*LATER_FORMATS, None], ids=lambda folder: folder.name if folder else "pinned now")
def test_a_later_format_opens_whole_and_judges_as_before(folder, file, tmp_path):
    if not folder:
        pin(folder := tmp_path / "pinned")
    node, expected = opened(folder / file, tmp_path / "state"), json.loads((folder / "expected.json").read_text())
    assert expected["rules"]["sales"][-4:] == ["REPORTED_SPAM", "REPLY", "DENIED", "DENIED"]
    today = described(node)
    assert [today[name] for name in ("lessons", "listings")] == [expected[name] for name in ("lessons", "listings")]
    assert np.array_equal(node.memory.counts, node.journal_sum())
    if folder.name == "format2":  # Its allow entry now spares unsigned mail too, and so comes before the reply.
        assert [rules[-3] for rules in today["rules"].values()] == ["ALLOWED", "ALLOWED"]
        node.ask(requests.RemoveListings([Listing(0, "allow", "", "shop.example", 0)]))
        today = described(node)
    # The scale of the scores changes with the classifier, so only the verdicts on the sample and the rules are held.
    for user, rules in expected["rules"].items():
        assert today["rules"][user][:3] == rules[:3]
        assert [x for x in today["rules"][user] if "LOOKS" not in x] == [x for x in rules if "LOOKS" not in x]
    assert [node.memory.listings.holds(x.list_name, x.owner, x.value) for x in correspondents(node)] == [True] * 3
    assert_hashes_are_todays(node)
