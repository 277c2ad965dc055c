"""The mail that `spamd doctor --mail-new` sends. tests/live has it under systemd."""

import pytest

from spamd.errors import TryLater
from spamd.host.doctor import Finding, watching
from spamd.host.doctor.examination import examine


@pytest.fixture
def sent(monkeypatch):
    mails = []
    monkeypatch.setattr(watching, "SECOND_LOOK_SECONDS", 0)
    monkeypatch.setattr(watching, "send_mail", lambda *mail: mails.append(mail))
    return mails


def test_one_mail_for_each_outage_even_if_the_settings_cannot_be_read(daemon, home, sent):
    def look():
        config, nowhere = str(daemon.config), dict.fromkeys(["postfix", "exim", "dovecot"], str(home))
        watching.mail_new_faults(lambda: examine(config, nowhere), config, home / "told")
        return [(address, subject.partition(" on ")[0]) for address, subject, _ in sent]

    daemon.configure(admin_address="ops@example.org")
    assert look() == []
    daemon.stop()
    assert look() == look() == [("ops@example.org", "spamd is down")]
    daemon.start()
    assert len(look()) == 1
    daemon.config.write_text("policy: [")
    assert look()[1:] == look()[1:] == [("ops@example.org", "spamd has a fault")] and "not valid YAML" in sent[1][2]


def test_only_a_fault_that_is_new_lasts_and_matters_is_mailed(home, sent):
    def mails_after(first, second=None):
        looks = iter([first, first if second is None else second])
        watching.mail_new_faults(looks.__next__, str(home / "absent.yaml"), home / "told")
        return len(sent)

    down, spool = Finding("fail", "daemon", "Nothing answers.", urgent=True), Finding("fail", "spool", "It holds 9.")
    assert mails_after([Finding("warn", "trial", "This is a trial.")]) == mails_after([down], []) == 0
    assert mails_after([down]) == mails_after([down, spool]) == 1
    assert mails_after([Finding("fail", "spool", "It holds 1,200.")]) == 1
    assert mails_after([Finding("warn", "model", "The store failed.", urgent=True)]) == 2
    assert mails_after([down]) == 3 and sent[0][0] == "postmaster"


def test_a_fault_stays_new_until_its_mail_is_queued(home, sent, monkeypatch):
    def refuse(*mail):
        raise TryLater("The queue is full.")

    def look():
        watching.mail_new_faults(lambda: [Finding("fail", "exim", "Gone.")], str(home / "absent.yaml"), home / "told")

    with monkeypatch.context() as patch, pytest.raises(TryLater):
        patch.setattr(watching, "send_mail", refuse)
        look()
    look()
    assert len(sent) == 1
