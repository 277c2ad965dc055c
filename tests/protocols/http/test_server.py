import json
import os
import re
import signal

import pytest

from spamd.store import backup
from tests.daemon_process import Daemon
from tests.peers.spamc_client import connect, exchange, read_to_end
from tests.sample_mail import GTUBE, ham, spam, train


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("http"), max_message_bytes=100_000) as running:
        train(running)
        yield running


def post(daemon, path, body, *headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: bearer {daemon.token}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def test_learn_relabel_and_forget_report_their_outcomes(daemon):
    digest, checked = daemon.call("/v1/status")["digest"], daemon.call("/v1/check", ham(1))
    receipts = [daemon.call(f"/v1/learn/{label}", ham(1)) for label in ("spam", "spam", "ham")]
    assert [receipt["outcome"] for receipt in receipts] == ["learned", "duplicate", "relabelled"]
    assert checked["log_odds"] == receipts[0]["before"] < receipts[0]["after"] == receipts[1]["after"]
    assert [daemon.call("/v1/forget", ham(1))["outcome"] for _ in range(2)] == ["forgotten", "unknown"]
    assert daemon.call("/v1/status")["digest"] == digest


def test_explain_gives_the_verdict_of_check_with_clues(daemon):
    explained = daemon.call("/v1/explain", spam(1))
    assert daemon.call("/v1/check", spam(1)).items() <= explained.items()
    assert set(explained["clues"][0]) == {"field", "text", "weight", "points"}


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer wrong", "Basic x", "Bearer \xff"])
def test_the_api_needs_the_token_and_health_does_not(daemon, authorization):
    headers = {"Authorization": authorization} if authorization else {}
    calls = [("POST", "/v1/learn/spam"), ("GET", "/v1/backup"), ("GET", "/v1/none"), ("GET", "/healthz")]
    assert [daemon.request(method, path, b"", headers)[0] for method, path in calls] == [401, 401, 401, 200]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/v1/undo?last=1", None, 405, "Use POST"),
        ("POST", "/v1/learn/eggs", b"", 404, "no such operation"),
        ("POST", "/v1/check", b"x" * 3_000_000, 413, "max_message_bytes"),
        ("POST", "/v1/undo", b"", 400, "Say which lessons"),
        ("POST", "/v1/undo?user=", b"", 400, "`user` is empty"),
        ("POST", "/v1/undo?lats=1", b"", 400, "lats"),
        ("POST", "/v1/undo?last=-1", b"", 400, "last"),
        ("POST", "/v1/undo?up_to=99999999999999999999999", b"", 400, "up_to"),
        ("GET", "/v1/history?limit=x", None, 400, "whole number"),
        ("POST", "/v1/learn/ham?user=a%0Ab", b"", 400, "printable"),
        ("POST", "/v1/bulk/check?sizes=1,5", b"abc", 400, "`sizes`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(daemon, method, path, body, status, cause):
    answer = daemon.request(method, path, body)
    assert (answer[0], cause in json.loads(answer[1])["error"]) == (status, True)


def test_pipelined_chunked_and_expecting_requests_are_answered_in_order(daemon):
    plain = post(daemon, "/v1/check", ham(2), f"Content-Length: {len(ham(2))}", "Expect: 100-continue")
    chunks = b"%x\r\n%b\r\n0\r\n\r\n" % (len(GTUBE), GTUBE)
    chunked = post(daemon, "/v1/check", chunks, "Transfer-Encoding: chunked")
    with connect(daemon.ports["http"]) as link:
        link.sendall(plain + chunked + plain + b"GET /healthz HTTP/1.0\r\n\r\n")
        replies = read_to_end(link).split(b'"verdict":"')
    assert replies[0].startswith(b"HTTP/1.1 100 Continue\r\n\r\n")
    assert [reply.partition(b'"')[0] for reply in replies[1:]] == [b"ham", b"spam", b"ham"]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 not http", b"400"),
        (b"GET / HTTP/1.0\r\nX: " + b"x" * 900_000, b"413"),
        (b"GET / HTTP/1.0\r\n" + b"X: %b\r\n" % (b"x" * 1000) * 70 + b"\r\n", b"413"),
    ],
    ids=len,
)
def test_what_is_not_http_is_refused(daemon, data, status):
    with connect(daemon.ports["http"]) as link:
        link.sendall(data)
        assert read_to_end(link).split()[1] == status


def test_a_recent_message_too_large_to_keep_is_still_taught_and_counted(start_daemon):
    daemon = start_daemon()
    train(daemon)
    daemon.call("/v1/check", ham(1) + b"\n" * 2_000_000)
    receipt = daemon.call(f"/v1/recent/learn/spam?id={daemon.call('/v1/recent')['verdicts'][0]['id']}", b"")
    assert (receipt["outcome"], receipt["after"] > receipt["before"]) == ("learned", True)
    assert daemon.metric('spamd_corrections_total{kind="missed_spam"}') == 1


def test_a_backup_streams_whole(daemon, tmp_path):
    (tmp_path / "backup").write_bytes(daemon.request("GET", "/v1/backup")[1])
    assert backup.check(tmp_path / "backup") == daemon.call("/v1/verify")["lessons"] == 60


def test_undoing_the_sites_lessons_never_takes_the_users_too(start_daemon):
    daemon = start_daemon()
    daemon.call("/v1/learn/spam", spam(1))
    daemon.call("/v1/learn/spam?user=sales", spam(2))
    assert daemon.request("POST", "/v1/undo?site=yes&since=0", b"")[0] == 400
    assert daemon.call("/v1/undo?site=True&since=0", b"")["total"] == 1


def test_an_offer_of_http_2_is_passed_over(daemon):
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", f"Content-Length: {len(GTUBE)}"
    assert b'"rule":"GTUBE"' in exchange(daemon.ports["http"], post(daemon, "/v1/check", GTUBE, *offer))


def test_bad_input_behind_a_request_under_way_does_not_take_its_reply(daemon):
    [learner] = daemon.children("learner")
    with connect(daemon.ports["http"]) as link:
        os.kill(learner, signal.SIGSTOP)
        try:
            for data in post(daemon, "/v1/learn/spam", spam(1), f"Content-Length: {len(spam(1))}"), b"the rest\r\n":
                link.sendall(data)
                daemon.request("GET", "/healthz")  # The one worker has now read it.
        finally:
            os.kill(learner, signal.SIGCONT)
        replies = read_to_end(link)
    assert re.findall(rb"HTTP/1.1 (\d+)", replies) == [b"200", b"400"]
    assert (b'"outcome":"learned"' in replies, daemon.call("/v1/forget", spam(1))["outcome"]) == (True, "forgotten")
    assert daemon.metric('spamd_errors_total{cause="internal"}') == 0


def test_a_body_that_is_cut_short_teaches_nothing(daemon):
    lessons = daemon.call("/v1/verify")
    cut = post(daemon, "/v1/learn/spam", spam(7), f"Content-Length: {len(spam(7)) + 1}")
    assert (exchange(daemon.ports["http"], cut), daemon.call("/v1/verify")) == (b"", lessons)


def test_a_malformed_chunk_in_the_middle_of_a_body_is_refused_at_once(daemon):
    with connect(daemon.ports["http"]) as link:
        link.sendall(post(daemon, "/v1/check", b"5\r\nFrom:\r\n", "Transfer-Encoding: chunked", "Expect: 100-continue"))
        assert link.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        link.sendall(b"no size\r\n")
        assert read_to_end(link).split()[1] == b"400"


def test_a_malformed_chunk_is_refused_if_it_comes_with_the_headers(daemon):
    request = post(daemon, "/v1/check", b"5\r\nFrom:\r\nno size\r\n", "Transfer-Encoding: chunked")
    with connect(daemon.ports["http"]) as link:
        link.sendall(request)
        assert read_to_end(link).split()[1] == b"400"
