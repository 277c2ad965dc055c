"""A record from any release must open in every later one. Never regenerate a released format*/."""

import json
import shutil
import time
from pathlib import Path

import pytest

from spamd.errors import ConfigError
from spamd.filter.explaining.reasons import Case, reasons
from spamd.filter.lookup.search import envelope_of
from spamd.record.database import FORMAT, load, open_to_write, visiting
from spamd.record.disagreements import tally
from spamd.record.notes import UserChange
from spamd.record.searching import Query, matching
from tests.record.pin_format import facts
from tests.record.rig import Rig
from tests.sample_mail import ham
from tests.store.test_crashes import run_sql


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_record_can_be_searched_explained_and_changed(version, tmp_path):
    pinned, rig = Path(__file__).with_name(f"format{version}"), Rig(tmp_path)
    shutil.copy(pinned / "verdicts.db", tmp_path)
    open_to_write(rig.path).close()
    assert facts(rig.path) == json.loads((pinned / "expected.json").read_text())
    with visiting(rig.path) as db:
        [entry] = load(db, matching(db, Query(), ["rechnung"]))
        case = Case(rig.judge, rig.judge.recall(entry), entry.verdict, envelope_of(entry, "sales"))
        told = " ".join(reasons(case))
        assert all(words in told for words in ("DKIM vouches", "leads to pay.example", "points come from"))
        assert tally(db, Query(), None).marks == {"SpamAssassin": 1}
    assert rig.run(rig.recent.change_user(UserChange(time.time_ns(), "sales", ""))) == 4


def test_a_later_releases_record_is_left_as_it_is(tmp_path):
    rig = Rig(tmp_path)
    rig.write()
    rig.recorder.close()
    run_sql(rig.path, f"PRAGMA user_version = {FORMAT + 1}")
    before = rig.on_disk()
    rig.scan(ham(1))
    with pytest.raises(ConfigError, match="Upgrade spamd"):
        rig.entries()
    assert rig.on_disk() == before
