import gzip
import imaplib
import os
import time
from datetime import date, datetime, timedelta

import click
import pytest

from spamd.cli.options import parse_since
from spamd.errors import BadInput
from spamd.protocols.client import ask_spamc
from tests.cli.commands import as_json, digest, on_terminal
from tests.daemon_process import Daemon
from tests.mailboxes.test_files import write
from tests.mailboxes.test_imap import PASSWORD, run_dovecot
from tests.sample_mail import ham, mbox, spam


def counts(learned=0, relabelled=0, duplicate=0, unreadable=0):
    return {"learned": learned, "relabelled": relabelled, "duplicate": duplicate, "unreadable": unreadable}


def test_one_report_is_a_correction_that_forget_takes_back(ready):
    before, series = digest(ready), 'spamd_corrections_total{kind="missed_spam"}'
    corrections = ready.metric(series)
    receipt = as_json(ready, "learn", "spam", input=ham(1))
    assert (receipt["outcome"], receipt["after"] > receipt["before"]) == ("learned", True)
    assert ready.metric(series) == corrections + 1
    again = ready.cli("learn", "SPAM", input=ham(1))
    assert (again.returncode, b"before" in again.stdout, b"1 duplicate" in again.stdout) == (0, True, True)
    assert as_json(ready, "forget", input=ham(1))["outcome"] == "forgotten"
    assert digest(ready) == before


def test_an_import_counts_every_outcome_and_goes_on_past_bad_messages(ready, home):
    before = digest(ready)
    ready.call("/v1/learn/spam", ham(100))
    ready.call("/v1/learn/ham", ham(101))
    (home / "a.eml").touch()
    (home / "b.gz").write_bytes(gzip.compress(mbox([ham(0) + b"x" * 30_000, *map(ham, range(100, 400))])))
    assert as_json(ready, "learn", "ham", home) == counts(298, 1, 1, 2)
    assert as_json(ready, "forget", home) == {"forgotten": 300, "unknown": 0, "unreadable": 2}
    assert digest(ready) == before


def test_a_missing_path_or_no_readable_message_fails_and_teaches_nothing(ready, home):
    before = digest(ready)
    (home / "one").write_bytes(ham(2))
    assert ready.cli("learn", "ham", home / "one", home / "absent").returncode == os.EX_DATAERR
    assert ready.cli("learn", "ham", input=b"").returncode == os.EX_DATAERR
    assert digest(ready) == before


@pytest.mark.parametrize("raw", [b"", b" \r\n", b"just words", gzip.compress(ham(1))], ids=range(4))
def test_no_interface_teaches_what_is_not_mail(ready, raw):
    before = digest(ready)
    assert ready.request("POST", "/v1/learn/spam", raw)[0] == 400
    status, reply = ready.request("POST", f"/v1/bulk/learn/spam?sizes={len(ham(1))},{len(raw)}", ham(1) + raw)
    assert (status, b"Message 2 is" in reply) == (400, True)
    with pytest.raises(BadInput, match="Nothing was taught"):
        ask_spamc(str(ready.socket), "TELL", raw, {"Set": "local", "Message-class": "spam"}, 30)
    assert digest(ready) == before


def test_inboxes_are_taught_as_spam_only_after_asking(ready, home):
    before = digest(ready)
    write(home, {"sales/Maildir/cur/1:2,S": ham(3), "Inbox": mbox([ham(4)])})
    unasked = ready.cli("learn", "spam", home)
    assert (unasked.returncode, b"sales/Maildir" in unasked.stderr) == (os.EX_USAGE, True)
    assert b"Inbox: left out" in unasked.stderr
    assert on_terminal(ready, "learn", "spam", home, prompt=b"[y/N]", answer=lambda: b"\n")[0] != 0
    assert digest(ready) == before
    assert as_json(ready, "learn", "spam", home, "--yes")["learned"] == 1
    assert as_json(ready, "forget", home)["forgotten"] == 1


def test_a_dry_run_counts_with_no_daemon(home):
    run = as_json(Daemon(home), "learn", "ham", "--dry-run", input=mbox(map(ham, range(3))))
    assert run == {"readable": 3, "unreadable": 0}


def test_a_terminal_shows_progress(ready, home):
    (home / "mbox").write_bytes(mbox(map(spam, range(10, 15))))
    code, shown = on_terminal(ready, "learn", "spam", home / "mbox")
    assert (code, "100%" in shown, "5 learned" in shown) == (0, True, True)


def test_history_selects_and_undo_restores_the_digest(ready):
    before = digest(ready)
    as_json(ready, "learn", "spam", "--user", "Sales & Co", input=mbox(map(ham, range(20, 23))))
    history = as_json(
        ready, "history", "--user", "sales & co", "--since", "1h", "--label", "spam", "--source", "Import"
    )
    assert history["total"] == 3
    assert as_json(ready, "history", "--site", "--id", str(history["entries"][0]["id"]))["total"] == 0
    unasked = ready.cli("undo", "--user", "sales & co")
    assert (unasked.returncode, b"--yes" in unasked.stderr) == (os.EX_USAGE, True)
    assert ready.cli("undo", "--yes").returncode == os.EX_USAGE
    assert as_json(ready, "undo", "--last", "3", "--yes")["entries"] == history["entries"]
    assert digest(ready) == before


def test_undo_asks_and_spares_what_arrives_after_its_preview(ready):
    def agree_late():
        ready.call("/v1/learn/ham?user=desk", ham(31))
        return b"y\n"

    ready.call("/v1/learn/spam?user=desk", spam(30))
    assert (
        "Nothing was undone" in on_terminal(ready, "undo", "--user", "desk", prompt=b"[y/N]", answer=lambda: b"\n")[1]
    )
    assert "Undid 1 lesson" in on_terminal(ready, "undo", "--user", "desk", prompt=b"[y/N]", answer=agree_late)[1]
    assert [entry["label"] for entry in ready.call("/v1/history?user=desk")["entries"]] == ["ham"]


def test_since_takes_spans_dates_and_times(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    spans = {"90s": 90, "30m": 1800, "2h": 7200, "1.5 hours": 5400, "3D": 259200, "2 weeks ago": 1209600}
    assert {text: 1e9 - parse_since(text) for text in spans} == spans
    midnight = datetime.fromisoformat(str(date.today()))
    assert parse_since("9:30") == midnight.replace(hour=9, minute=30).timestamp()
    assert parse_since("yesterday") == (midnight - timedelta(1)).timestamp()
    assert parse_since("2025-01-31 14:00") == datetime(2025, 1, 31, 14).timestamp()
    assert parse_since("2025-01-31T14:00:00Z") == 1738332000


@pytest.mark.parametrize("text", ["", "5", "01/02/2025", "2 months", "5ms", "-2h", "25:00"])
def test_since_never_guesses(text):
    with pytest.raises(click.BadParameter):
        parse_since(text)


@pytest.fixture
def dovecot():
    yield from run_dovecot(with_tls=True)


def test_imap_teaches_only_new_mail_and_only_what_was_acknowledged(ready, dovecot, home):
    def deliver(*numbers):
        with imaplib.IMAP4("127.0.0.1", dovecot.port) as client:
            client.authenticate("PLAIN", lambda _: f"\0office\0{PASSWORD}".encode())
            for number in numbers:
                client.append("INBOX", None, None, ham(number))

    (home / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    folder = [f"imaps://office@127.0.0.1:{dovecot.tls_port}/INBOX", "--ca-file", dovecot.ca_file]
    source = [*folder, "--password-file", home / "password"]
    deliver(40, 41, 42)
    assert ready.cli("learn", "ham", *folder).returncode == os.EX_USAGE
    assert as_json(ready, "learn", "ham", *source, "--dry-run")["readable"] == 3
    away = Daemon(home, state_dir=str(ready.state), socket=str(home / "absent.sock"))
    assert away.cli("learn", "ham", *source).returncode == os.EX_UNAVAILABLE
    assert as_json(ready, "learn", "ham", *source) == counts(learned=3)
    deliver(43, 44)
    code, shown = on_terminal(ready, "learn", "ham", *folder, prompt=b"Password", answer=f"{PASSWORD}\n".encode)
    assert (code, "2 learned, 0 relabelled, 0 duplicate" in shown, PASSWORD in shown) == (0, True, False)
    assert as_json(ready, "learn", "ham", *source, "--all") == counts(duplicate=5)
    assert as_json(ready, "learn", "spam", *source) == counts(relabelled=5)
    assert as_json(ready, "learn", "ham", *source, "--user", "office") == counts(learned=5)
