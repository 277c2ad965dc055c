"""The shipped alerts and dashboard, against promtool and a real Prometheus."""

import json
import math
import re
import smtplib
import subprocess

import pytest
import yaml
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

from tests.daemon_process import Daemon, free_port, wait_until
from tests.peers import require
from tests.peers.prometheus import ALERTS, CONFIG, scraping
from tests.sample_mail import ham, spam, train

CASES = sorted(ALERTS.parent.glob("*_test.yml"))
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
ALERT_NAMES = {rule["alert"] for rule in RULES if "alert" in rule}
DASHBOARD = json.loads((CONFIG / "grafana" / "spamd.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
VARIABLES = {"$job": "spamd", "$instance": ".+", "$__rate_interval": "1m", "$__range": "1d"}


def promtool(*arguments, input=None):
    done = subprocess.run([require("promtool"), *arguments], input=input, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def filled_in(query):
    return re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A daemon that Prometheus saw idle, and then saw learn, scan and relay."""
    next_hop = Controller(Sink(), hostname="127.0.0.1", port=free_port(), server_hostname="next.example.org")
    next_hop.start()
    daemon = Daemon(tmp_path_factory.mktemp("prom"), ["smtp"], relay=f"smtp://127.0.0.1:{next_hop.port}")
    try:
        with daemon, scraping(daemon) as prometheus:
            names_at_start = set(prometheus.get("label/__name__/values"))
            train(daemon)
            with smtplib.SMTP("127.0.0.1", daemon.ports["smtp"], "client.example.org") as client:
                for message in (ham(1), ham(2), spam(1)):
                    client.sendmail("sender@example.org", "office@example.org", message.decode())
            wait_until(lambda: prometheus.values("spamd_relay_seconds_count") == [3])
            yield daemon, prometheus, names_at_start
    finally:
        next_hop.stop()


def test_promtool_accepts_the_metrics(watched):
    exposed = watched[0].request("GET", "/metrics", headers={})[1]
    assert b"spamd_messages_total" in exposed  # promtool passes empty input.
    promtool("check", "metrics", input=exposed)


def test_prometheus_counts_what_was_scanned(watched):
    prometheus = watched[1]
    assert prometheus.values('spamd_messages_total{interface="smtp",verdict="ham"}') == [2]
    assert prometheus.values('spamd_messages_total{interface="smtp",verdict="spam"}') == [1]
    assert prometheus.values("spamd_lessons") == [30, 30]


def test_every_panel_has_data(watched):
    answers = {query: watched[1].values(filled_in(query)) for query in QUERIES}
    assert len(answers) >= len(DASHBOARD["panels"]) > 0
    assert [query for query, values in answers.items() if not values or not all(map(math.isfinite, values))] == []


def test_the_dashboard_follows_its_variables(watched):
    source, *choices = DASHBOARD["templating"]["list"]
    assert (source["name"], source["type"]) == ("datasource", "datasource")
    assert {user["datasource"]["uid"] for user in DASHBOARD["panels"] + choices} == {"${datasource}"}
    for choice in choices:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", filled_in(choice["query"])).groups()
        assert watched[1].get(f"label/{label}/values", **{"match[]": series})


def test_all_that_alerts_and_panels_use_exists_from_the_start(watched):
    expressions = " ".join([*QUERIES, *(rule["expr"] for rule in RULES)])
    assert set() < set(re.findall(r"(?<!:)\bspamd_\w+", expressions)) <= watched[2]
    for selector in re.findall(r"spamd_\w+\{.*?\}", filled_in(expressions)):
        assert watched[1].values(selector), selector


def test_no_alert_is_raised_on_a_healthy_daemon(watched):
    def states():
        rules = watched[1].get("rules", type="alert")["groups"][0]["rules"]
        return {rule["name"]: (rule["health"], rule["state"]) for rule in rules}

    assert wait_until(lambda: states() == dict.fromkeys(ALERT_NAMES, ("ok", "inactive")))


def test_each_alert_is_shown_both_firing_and_quiet():
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", *CASES)
    cases = [case for file in CASES for case in yaml.safe_load(file.read_text())["tests"]]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    shown = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert shown == {(name, fires) for name in ALERT_NAMES for fires in (True, False)}
