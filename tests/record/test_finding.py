"""Finding verdicts and counting corrections, on a running daemon."""

import json
import os
import resource
import signal
import time
from urllib.parse import urlencode

import pytest

from tests.daemon_process import wait_until
from tests.peers.milter import MilterClient
from tests.sample_mail import GTUBE, ham, spam, train

INVOICE = (
    b"From: =?utf-8?q?B=C3=BCro_Stra=C3=9Fe?= <billing@vendor.example>\nMessage-ID: <AB12@vendor.example>\n"
    b"Subject: =?iso-8859-1?q?=DCberweisung?= [50%] for *May* \x1b[2J\n\nThe quarterly figures need another look.\n"
)


def found(daemon, **conditions):
    return daemon.call(f"/v1/recent?{urlencode(conditions)}")["verdicts"]


def corrections(daemon):
    status = daemon.call("/v1/status")
    counts = [sum(status["timeline"]["week"]["counts"][kind]) for kind in ("lost_ham", "missed_spam")]
    return complex(*counts)  # So that the two can be subtracted as one.


@pytest.fixture(scope="module")
def invoice(site):
    recipients = [f"clerk{n}@example.org" for n in range(40)]
    with MilterClient(site.ports["milter"]) as postfix:
        postfix.send(INVOICE, sender="bounce-7@relay.example", recipients=recipients, queue_id="4XyZ1")
    for n in range(3):
        site.call("/v1/check?user=Sales", spam(n))
    return found(site, q="AB12")[0]


@pytest.mark.parametrize(
    "words",
    ["ÜBERWEISUNG", "u\u0308berweisung", "büro STRASSE", '"for  *May*"', "[50%]", "<ab12@vendor.example>",
     "bounce-7@relay", "CLERK39@example.org", "4XyZ1", "clerk3 vendor.example"],
)  # fmt: skip
def test_mail_is_found_by_any_of_its_fields_in_any_spelling(site, invoice, words):
    assert [row["id"] for row in found(site, q=words)] == [invoice["id"]]


@pytest.mark.parametrize("words", ['"May for"', "überweisung sales", "quarterly", "f*May", "f?r", "[0-9]", "' OR 1"])
def test_every_word_must_be_there_as_it_was_typed(site, invoice, words):
    assert found(site, q=f"vendor {words}") == []


def test_only_a_whole_word_is_taken_for_a_verdict(site, invoice):
    assert [len(found(site, q=f"sales {word}")) for word in ("SPAM", "pam")] == [3, 0]


def test_verdict_and_time_narrow_the_search(site, invoice):
    assert [row["user"] for row in found(site, verdict="spam", q="sales")] == ["Sales"] * 3
    assert found(site, verdict="spam", q="vendor") == []
    assert found(site, since=invoice["time"] - 1e-4, until=invoice["time"] + 1e-4) == [invoice]
    for bad in ("verdict=junk", "since=soon", "q=" + "+".join(map(str, range(99)))):
        assert site.request("GET", f"/v1/recent?{bad}")[0] == 400
    assert site.request("GET", "/v1/recent?since=nan&until=-inf")[0] in (200, 400)


def test_find_prints_the_story_and_how_far_back_it_reaches(site, invoice):
    text = site.cli("find", "for *may*", "clerk7", "--since", "1h").stdout.decode()
    for part in ("Überweisung", "Büro Straße", "bounce-7@relay.example", "and 30 more", "4XyZ1", "reaches back to"):
        assert part in text
    assert "\x1b" not in text
    assert b"No verdicts match" in site.cli("find", "may for").stdout
    assert json.loads(site.cli("find", "ab12", "--json").stdout)["verdicts"] == [invoice]


def test_a_large_message_is_taught_from_the_record_as_the_message_itself(site):
    large = ham(70) + b"padding\n" * 300_000
    site.call("/v1/check?user=archive", large)
    receipt = site.call(f"/v1/recent/learn/spam?user=archive&id={found(site, q='archive')[0]['id']}", b"")
    assert receipt["score_before"] < 0 and receipt["score_after"] >= 5
    assert site.call("/v1/check?user=archive", large)["rule"] == "REPORTED_SPAM"
    assert site.call("/v1/learn/spam?user=archive", large)["outcome"] == "duplicate"
    assert site.call("/v1/forget?user=archive", large)["outcome"] == "forgotten"
    for bad in ("", "1", "9" * 19, "0-abc-1"):
        assert site.request("POST", f"/v1/recent/learn/spam?id={bad}", b"")[0] == 400


def test_corrections_follow_the_verdict_that_the_mail_got(site):
    campaign = [ham(80).replace(b"Message-ID: <", b"Message-ID: <%d" % n) for n in range(21)]
    assert {site.call("/v1/check?user=target", copy)["verdict"] for copy in campaign} == {"ham"}
    before = corrections(site)
    for copy in campaign:
        site.call("/v1/learn/spam?user=target", copy)
    site.call("/v1/learn/spam?user=colleague", campaign[0])  # The same message is one mistake.
    assert corrections(site) - before == 21j


def test_mail_that_was_not_scanned_lately_is_no_mistake_of_the_last_week(site):
    before, total = corrections(site), site.call("/v1/status")["corrections"]["missed_spam"]
    site.call("/v1/learn/spam?user=archivist", ham(85))
    found(site)  # Waits for the record.
    assert (corrections(site), site.call("/v1/status")["corrections"]["missed_spam"]) == (before, total + 1)


@pytest.mark.parametrize("remedy", ["learn/ham", "forget", "undo"])
def test_a_slip_that_is_put_right_is_no_mistake_of_either_kind(site, remedy):
    message, user = ham(len(remedy) + 90), f"user=clumsy{len(remedy)}"
    site.call(f"/v1/check?{user}", message)
    before = corrections(site)
    site.call(f"/v1/learn/spam?{user}", message)
    assert corrections(site) - before == 1j
    site.call(f"/v1/{remedy}?{user}", message)
    assert corrections(site) == before


def test_verdicts_traffic_and_corrections_survive_a_restart(start_daemon):
    daemon = start_daemon()
    train(daemon, 20)
    for message in (ham(1), ham(2), spam(1)):
        daemon.call("/v1/check", message)
    daemon.call("/v1/learn/spam", ham(1))
    daemon.stop()
    status = daemon.start().call("/v1/status")
    week = {series: sum(counts) for series, counts in status["timeline"]["week"]["counts"].items() if any(counts)}
    assert sum(week.pop(series) for series in list(week) if series.startswith("score_band")) == 3
    assert (week, status["advice"][0]["level"]) == ({"ham": 2, "spam": 1, "missed_spam": 1}, "fine")
    assert b"Missed spam" in daemon.cli("status").stdout
    assert daemon.call(f"/v1/recent/learn/ham?id={found(daemon)[2]['id']}", b"")["outcome"] == "relabelled"
    assert corrections(daemon) == 0


def test_the_totals_agree_with_the_record_after_a_crash(daemon):
    for n in range(5):
        daemon.call("/v1/check", ham(n))
    assert len(found(daemon)) == 5
    wait_until(lambda: daemon.call("/v1/recent")["verdicts"])  # The round that wrote the last has ended.
    daemon.kill()
    assert sum(daemon.start().call("/v1/status")["timeline"]["week"]["counts"]["unsure"]) == len(found(daemon))


def test_a_search_is_as_blind_to_spelling_as_the_filter(site):
    message = "Subject: Don\u2019t miss the P\u0430yP\u0430l café Привет\n\nHello\n".encode()
    site.call("/v1/check", message)
    site.call("/v1/learn/spam?user=folder", message)
    for search in ("don't paypal cafe", "Don\u2019t P\u0430yP\u0430l CAFÉ", "привет", '"paypal cafe"'):
        assert len(found(site, q=search)) == site.call(f"/v1/history?{urlencode({'search': search})}")["total"] == 1
    assert found(site, q="\u200b") == []
    site.call("/v1/undo?user=folder", b"")


def test_a_full_or_stalled_disk_holds_up_no_mail(daemon):
    daemon.call("/v1/check", ham(1))
    assert len(found(daemon)) == 1
    [recorder] = daemon.children("recorder")
    unlimited = resource.prlimit(recorder, resource.RLIMIT_FSIZE)
    resource.prlimit(recorder, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    assert daemon.call("/v1/check", GTUBE)["verdict"] == "spam"
    wait_until(lambda: "could not be recorded" in daemon.call("/v1/status")["advice"][0]["text"])
    resource.prlimit(recorder, resource.RLIMIT_FSIZE, unlimited)
    began = time.time()
    os.kill(recorder, signal.SIGSTOP)
    assert [daemon.call("/v1/check", GTUBE)["verdict"] for _ in range(50)] == ["spam"] * 50
    os.kill(recorder, signal.SIGKILL)
    wait_until(lambda: len(found(daemon, since=began)) == 50)
