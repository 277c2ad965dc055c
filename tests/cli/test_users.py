import json
import os
import signal
import tempfile

import pytest

from tests.cli.commands import as_json, digest, on_terminal
from tests.daemon_process import Daemon, wait_until
from tests.sample_mail import ham, spam, train


@pytest.fixture(scope="module")
def site():
    with tempfile.TemporaryDirectory() as home, Daemon(home) as daemon:
        train(daemon)
        yield daemon


def rule(site, raw, user):
    return site.call(f"/v1/check?user={user}", raw)["rule"]


def names(site):
    return {each["name"]: each for each in site.call("/v1/users")["users"]}


def add_aliases(site, **aliases):
    reloads = site.log.read_text().count("reloaded")
    site.configure(users={"aliases": aliases})
    site.process.send_signal(signal.SIGHUP)
    wait_until(lambda: site.log.read_text().count("reloaded") > reloads)
    wait_until(lambda: all(names(site)[alias]["user"] == user for alias, user in aliases.items()))


def test_rename_moves_reports_and_verdicts_and_keeps_the_lessons_ids(site):
    site.call("/v1/learn/ham?user=sales", spam(1))
    assert rule(site, spam(1), "sales") == "REPORTED_HAM"
    [before] = site.call("/v1/history?user=sales")["entries"]
    moved = as_json(site, "user", "rename", "Sales", "shop")
    assert (moved["user"], moved["reports"], moved["verdicts"]) == ("shop", 1, 1)
    assert site.call("/v1/history?user=shop")["entries"] == [before | {"user": "shop"}]
    assert [rule(site, spam(1), user) == "REPORTED_HAM" for user in ("sales", "shop")] == [False, True]
    assert site.cli("user", "rename", "unknown", "shop").returncode == os.EX_DATAERR
    assert site.cli("user", "rename", "shop", "").returncode == os.EX_DATAERR


def test_erase_asks_and_leaves_no_trace_in_the_state(site):
    before, raw = digest(site), ham(2).replace(b"Subject: ", b"Subject: Xylophone ", 1)
    site.call("/v1/learn/spam?user=leaver", raw)
    rule(site, raw, "leaver")
    assert site.cli("user", "erase", "leaver").returncode == os.EX_USAGE
    assert "1 report" in on_terminal(site, "user", "erase", "leaver", prompt=b"[y/N]", answer=lambda: b"\n")[1]
    assert site.cli("user", "erase", "leaver", "--yes").stdout == b"Erased 1 report, 1 verdict of leaver.\n"
    assert digest(site) == before
    kept = b"".join(path.read_bytes() for path in site.state.iterdir() if path.is_file()).lower()
    assert (b"leaver" in kept, b"xylophone" in kept) == (False, False)


def test_lessons_are_found_under_a_name_that_has_become_an_alias(site):
    for n, user in enumerate(["desk", "help", "support"]):
        site.call(f"/v1/learn/spam?user={user}", spam(10 + n))
    add_aliases(site, desk="support", help="support")
    assert b"now means support" in site.cli("user", "list").stdout
    assert as_json(site, "user", "rename", "help", "support")["reports"] == 1
    assert ("help" in names(site), names(site)["support"]["reports"]) == (False, 2)
    site.call("/v1/learn/spam?user=other", spam(10))
    assert site.cli("forget", "--user", "support", "-", input=spam(10)).stdout.startswith(b"1 forgotten")
    assert names(site).keys() & {"desk", "other"} == {"other"}
    assert as_json(site, "undo", "--user", "desk", "--yes")["total"] == 2


def test_history_shows_and_searches_who_sent_what(site):
    head = (
        "From: =?utf-8?q?M=C3=BCller?= <post@shop.example>\nSubject: Rechnung \x1b[2J\nMessage-ID: <r77@shop.example>"
    )
    site.call("/v1/learn/ham", f"{head}\n\nDanke.\n".encode())
    shown = site.cli("history", "--search", "MÜLLER rechnung", "--until", "today").stdout.decode()
    assert all(text in shown for text in ("Müller <post@shop.example>", "Rechnung", "<r77@shop.example>", "1 lesson"))
    assert "\x1b" not in shown
    assert as_json(site, "history", "--search", "r77@", "--until", "1h")["total"] == 0
    phrases = ("%22rechnung%22", "%22ller%20%3Cpost%22", "%22post%20ller%22", "%22%22")
    assert [site.call(f"/v1/history?search={phrase}")["total"] for phrase in phrases] == [1, 1, 0, 0]
    assert site.cli("undo", "--search", " ", "--yes").returncode == os.EX_USAGE
    assert site.request("POST", "/v1/undo?search=", b"")[0] == 400
    assert as_json(site, "undo", "--search", "<r77@shop.example>", "--yes")["total"] == 1


def test_an_undo_removes_only_what_its_preview_counted(site):
    for n in range(7):
        site.call("/v1/learn/spam?user=busy", spam(20 + n))
    shown = site.call("/v1/history?user=busy&last=5")
    for n in range(2):
        site.call("/v1/learn/spam?user=busy", spam(30 + n))
    site.call(f"/v1/undo?ids={shown['entries'][2]['id']}", b"")
    undone = site.call(f"/v1/undo?user=busy&last=5&preview={shown['preview']}", b"")
    assert [x["id"] for x in undone["entries"]] == [x["id"] for x in shown["entries"][:2] + shown["entries"][3:]]
    site.call("/v1/learn/spam?user=other", spam(40))
    site.call("/v1/learn/spam?user=busy", spam(41))
    preview = site.call("/v1/history?user=busy")["preview"]
    status, reply = site.request("POST", f"/v1/undo?preview={preview}", b"")
    assert (status, "Look again" in json.loads(reply)["error"]) == (400, True)
