"""The figures behind `spamd monthly`."""

from datetime import date, timedelta

from spamd.record.domains import month_of
from tests.record.rig import Rig
from tests.sample_mail import ham, spam


def test_each_domains_figures_count_once_and_outlast_the_record(tmp_path):
    def month(day=None):
        rig.write()
        return {name: list(each.values()) for name, each in month_of(day or date.today(), rig.settings).items()}

    rig = Rig(tmp_path, users={"domains": ["a.example"]})
    rig.scan(ham(1), "sales@a.example", "office@A.example", "sales@b.example")
    rig.scan(spam(1), "sales@a.example", label="spam")
    rig.scan(spam(2), interface="socket", label="spam")  # Only somebody's `spamd check`.
    assert month() == month() == {"a.example": [2, 1, 0, 0], "b.example": [1, 0, 0, 0]}

    rig.recent.note_report(rig.judge.read(ham(1)).sample().identity, "sales@b.example", "spam")
    rig.recent.note_report(rig.judge.read(spam(1)).sample().identity, "", "ham")
    corrected = {"a.example": [2, 1, 1, 0], "b.example": [1, 0, 0, 1]}
    assert month() == corrected
    rig.recorder.close()
    rig.path.unlink()
    assert month() == corrected and month(date.today() - timedelta(days=31)) == {}
