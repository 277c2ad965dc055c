"""The secret of a Dovecot on another host."""

import json
import os

import pytest

from spamd.protocols.api.dispatch import OPERATIONS
from tests.cli.commands import as_json
from tests.daemon_process import Daemon, free_port
from tests.host.sweep.filed_mail import note, observed, put

SECRET = "0123456789abcdefghijklmn"
ALLOWED = {
    "report/ham",
    "report/spam",
    *(f"sweep/{step}" for step in ("begin", "ham", "spam", "sent", "folders", "end")),
}


def write_secret(path, text=SECRET, mode=0o600):
    path.write_text(text)
    path.chmod(mode)
    return str(path)


@pytest.fixture(scope="module")
def central(shared_home):
    feedback = {"secret_file": write_secret(shared_home / "secret")}
    with Daemon(shared_home / "daemon", feedback=feedback, max_message_bytes=20_000) as daemon:
        yield daemon


def ask(daemon, path, body=b"", secret=SECRET, method="POST"):
    return daemon.request(method, f"/v1/{path}", body, {"Authorization": f"Bearer {secret}"})


def test_it_allows_users_reports_and_the_sweep_and_nothing_else(central):
    assert {name for name, each in OPERATIONS.items() if ask(central, name, method=each.method)[0] != 403} == ALLOWED
    for path in "report/spam", "report/spam?user=", "sweep/spam?sizes=6":
        assert ask(central, path, b"To: a\n")[0] == 400
    assert central.call("/v1/history?site=1")["total"] == 0
    status, reply = ask(central, "report/spam?user=Sales", note("a"))
    assert (status, json.loads(reply)) == (200, {"outcome": "learned"})
    assert [entry["kind"] for entry in central.call("/v1/history?user=sales")["entries"]] == ["report"]


@pytest.mark.parametrize(("text", "mode"), [("", 0o600), ("short", 0o600), (SECRET, 0o644), (SECRET[::-1], 0o600)])
def test_a_weak_exposed_or_replaced_secret_opens_nothing(central, shared_home, text, mode):
    write_secret(shared_home / "secret", text, mode)
    statuses = {ask(central, "sweep/begin", b"[]", given)[0] for given in {SECRET, text} - {SECRET[::-1]}}
    write_secret(shared_home / "secret")
    assert statuses == {401}


def other_host(home, server, secret=f"\ufeff{SECRET}\r\n"):
    return Daemon(home / "imap", feedback={"server": server, "secret_file": write_secret(home / "secret", secret)})


def test_a_sweep_goes_over_the_network_or_says_why_not(central, home):
    put(home / "mail/remote/Maildir", note("kept"))
    url = f"http://127.0.0.1:{central.ports['http']}"
    for server, secret, code, cause in [
        (url, SECRET[::-1], os.EX_NOPERM, b"both hosts"),
        (f"http://127.0.0.1:{free_port()}", SECRET, os.EX_TEMPFAIL, b"Cannot connect"),
        (f"http://127.0.0.1:{central.ports['spamc']}", SECRET, os.EX_TEMPFAIL, b"did not answer"),
        (url.replace("http", "https"), SECRET, os.EX_TEMPFAIL, b"Cannot connect"),
        (url.removeprefix("http://"), SECRET, os.EX_CONFIG, b"not a URL"),
    ]:
        run = other_host(home, server, secret).cli("sweep", home / "mail")
        assert (run.returncode, cause in run.stderr) == (code, True), run.stderr
    assert as_json(other_host(home, f"{url}/"), "sweep", home / "mail")["ham"] == 1
    assert observed(central, "remote") == {"kept": "ham"}


@pytest.mark.skipif(os.geteuid() != 0, reason="keeps reports for another account")
def test_kept_reports_go_with_their_accounts_rights_and_a_bad_one_blocks_nothing(central, home):
    host, queue = other_host(home, f"http://127.0.0.1:{central.ports['http']}"), home / "imap/state-spool/65534"
    queue.mkdir(parents=True)
    reports = [b"nobody\n" + note("huge") * 100_000, b"nobody\nwords", b"victim\n" + note("a"), b"nobody\n" + note("b")]
    for number, report in enumerate(reports):
        (queue / f"{number}.report").write_bytes(b"spam " + report)
    os.chown(queue, 65534, 65534)
    queue.chmod(0o700)
    outcome = json.loads(host.cli("spool", "--json").stdout)
    assert (outcome["taught"], outcome["dropped"], outcome["waiting"]) == (1, 2, 1), outcome
    assert central.call("/v1/history?user=victim")["total"] == 0
