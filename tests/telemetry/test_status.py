"""The overview: its advice, and `spamd status`."""

import json
import re

import pytest

from spamd.cli.group import run
from spamd.errors import TryLater
from spamd.filter.overview import advise
from spamd.telemetry.last_sweep import LastSweep
from spamd.telemetry.timeline import SERIES, Span
from tests.daemon_process import wait_until
from tests.sample_mail import ham, spam, train


def span(**counts):
    return Span(0, 60, {series: [counts.get(series, 0)] for series in SERIES})


NOW = 100 * 86400
HEALTHY = {
    "ready": True,
    "lessons": {"ham": 100, "spam": 100},
    "healthy": True,
    "lag_seconds": 0.2,
    "now": NOW,
    "last_feedback": NOW - 3600,
    "messages": {"ham": 0},
    "sweep": None,
    "sole_teachers": [],
    "hour": span(ham=50),
    "day": span(ham=1000),
    "week": span(ham=1000),
}


@pytest.mark.parametrize(
    ("change", "level", "words"),
    [
        ({}, "fine", "Nothing needs attention"),
        ({"ready": False, "needs": {"ham": 0, "spam": 12}}, "todo", "needs 12 more spam before"),
        ({"lessons": {"ham": 30, "spam": 300}}, "todo", "10 spam lessons for each of ham"),
        ({"sole_teachers": ["sales"]}, "todo", "came from sales, so it judges no other user's mail"),
        ({"sole_teachers": ["sales"], "sweep": LastSweep(1, 0, 0, 0, 0, 0, NOW)}, "fine", "Nothing"),
        ({"week": span()}, "todo", "No mail has been scanned"),
        ({"healthy": False, "lag_seconds": 99}, "problem", "catching up"),
        ({"lag_seconds": 99}, "problem", "for 99 seconds"),
        ({"hour": span(store=1)}, "problem", "The store failed"),
        ({"hour": span(relay=1)}, "problem", "The next hop failed"),
        ({"hour": span(scan=1)}, "problem", "passed unscanned"),
        ({"day": span(ham=1000, store=5)}, "fine", "Nothing"),
        ({"day": span(ham=1000, lost_ham=3)}, "problem", "3 good messages"),
        ({"day": span(ham=100_000, lost_ham=3)}, "fine", "Nothing"),
        ({"day": span(ham=100, missed_spam=9)}, "todo", "9 spam messages got through"),
        ({"last_feedback": NOW - 15 * 86400}, "todo", "for 15 days"),
        ({"last_feedback": NOW - 15 * 86400, "day": span()}, "fine", "Nothing needs"),
    ],
)
def test_advice_fits_the_condition(change, level, words):
    [advice] = advise(HEALTHY | change, HEALTHY | change)
    assert advice.level == level
    assert words in advice.finding


def test_status_says_when_the_daemon_is_of_another_release(daemon, monkeypatch):
    monkeypatch.setattr("spamd.cli.commands.status.__version__", "99.0")
    with pytest.raises(TryLater, match=r"but 99\.0 is installed\. Restart"):
        run(["status", "--config", str(daemon.config)])


def test_status_follows_a_site_from_empty_to_working(start_daemon):
    daemon = start_daemon(policy={"reject_score": 40, "shadow": True})
    daemon.call("/v1/learn/ham", ham(1))
    text = daemon.cli("status").stdout.decode()
    assert "not ready: needs 19 more ham and 20 more spam" in text
    assert "spamd learn ham PATH" in text and "spamd setup" in text

    train(daemon)
    for message in (ham(2), ham(3), spam(2)):
        daemon.call("/v1/check", message)
    daemon.call("/v1/learn/ham?user=treasurer", spam(2))
    wait_until(lambda: sum(daemon.call("/v1/status")["timeline"]["week"]["counts"]["lost_ham"]))
    text = daemon.cli("status").stdout.decode()
    assert re.search(r"^Model +ready$", text, re.M) and re.search(r"^Trial +spamd only watches", text, re.M)
    assert re.search(r"^Ham +2 +2 +2 +2$", text, re.M) and re.search(r"^Lost ham +1 +1 +1 +1$", text, re.M)
    assert "unsure from 0, spam from 5, reject from 40" in text
    assert re.search(r" spam +1  #+$", text, re.M)

    status = json.loads(daemon.cli("status", "--json").stdout)
    assert status["messages"] == {"ham": 2, "unsure": 0, "spam": 1}
    assert status["advice"] == daemon.call("/v1/status")["advice"]
    assert status["advice"][0]["text"] in " ".join(text.split())

    daemon.stop()
    stopped = daemon.cli("status")
    assert stopped.returncode == 69 and b"spamd serve" in stopped.stderr
