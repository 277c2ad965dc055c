import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.daemon_process import Daemon, wait_until
from tests.sample_mail import GTUBE, ham, spam, train

ROLES = ("worker", "learner", "recorder")
LOST, MISSED = (f'spamd_corrections_total{{kind="{kind}"}}' for kind in ("lost_ham", "missed_spam"))
NEVER_ZERO = {"spamd_build_info", "spamd_start_time_seconds", "spamd_store_bytes"}


def exposed(daemon):
    return daemon.request("GET", "/metrics", headers={})[1].decode()


def samples(daemon):
    found = (sample for family in text_string_to_metric_families(exposed(daemon)) for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in found}


def corrections(daemon):
    return daemon.metric(LOST), daemon.metric(MISSED)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("metrics")) as daemon:
        train(daemon)
        yield daemon


def test_series_start_at_zero_and_never_name_anyone(daemon):
    at_start = samples(daemon)
    assert {key[0] for key, value in at_start.items() if value} == NEVER_ZERO
    for operation in ("check", "learn/spam", "forget", "no-such-operation"):
        daemon.request("POST", f"/v1/{operation}?user=treasurer@example.org", spam(1))
    assert samples(daemon).keys() == at_start.keys()
    assert samples(daemon) != at_start
    for private in ("treasurer", "example", "@", "127.0.0.1", daemon.token, str(daemon.home)):
        assert private not in exposed(daemon)


def test_counts_are_exact_across_workers_and_their_restarts(start_daemon):
    daemon, mail = start_daemon(workers=3), [ham(n) for n in range(150)]
    workers_used = set()

    def scan_all():
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda message: daemon.call("/v1/check", message), mail))
        workers_used.update(int(row["id"]) % 128 for row in daemon.call("/v1/recent?limit=999")["verdicts"])

    daemon.call("/v1/learn/ham", ham(999))
    scan_all()
    for child in daemon.children():
        os.kill(child, signal.SIGKILL)
    wait_until(lambda: sum(daemon.metric(f'spamd_worker_restarts_total{{role="{r}"}}') for r in ROLES) == 5)
    scan_all()
    assert len(workers_used) > 1

    wait_until(lambda: sum(daemon.call("/v1/status")["timeline"]["hour"]["counts"]["unsure"]) == 300)
    for _ in range(6):  # Whichever worker answers.
        seen = samples(daemon)
        assert seen["spamd_messages_total", "http", "unsure"] == 300
        assert seen["spamd_scan_seconds_count",] == seen["spamd_score_bucket", "+Inf"] == 300
        assert seen["spamd_message_bytes_sum",] == 2 * sum(map(len, mail))
        assert seen["spamd_lessons", "ham"] == seen["spamd_feedback_total", "ham", "learned"] == 1
        assert seen["spamd_worker_restarts_total", "worker"] == 3


@pytest.mark.parametrize(
    ("label", "message", "rise"),
    [("ham", spam(1), (1, 0)), ("spam", ham(1), (0, 1)), ("ham", ham(2), (0, 0)), ("spam", spam(2), (0, 0))],
    ids=["lost ham", "missed spam", "agreed ham", "agreed spam"],
)
def test_a_report_is_a_correction_only_if_it_contradicts_the_verdict_and_only_once(trained, label, message, rise):
    lost, missed = corrections(trained)
    for _ in range(2):
        trained.call(f"/v1/learn/{label}", message)
    trained.call("/v1/forget", message)
    assert corrections(trained) == (lost + rise[0], missed + rise[1])


def test_a_bulk_import_is_feedback_but_no_correction(trained):
    before, learned = corrections(trained), 'spamd_feedback_total{label="ham",outcome="learned"}'
    learned_before, batch = trained.metric(learned), [spam(n) for n in range(10, 20)]
    sizes = ",".join(str(len(message)) for message in batch)
    trained.call(f"/v1/bulk/learn/ham?sizes={sizes}", b"".join(batch))
    trained.call(f"/v1/bulk/forget?sizes={sizes}", b"".join(batch))
    assert (corrections(trained), trained.metric(learned)) == (before, learned_before + 10)


def test_first_training_is_no_correction(daemon):
    for n in range(5):
        daemon.call("/v1/learn/spam", spam(n))
    assert corrections(daemon) == (0, 0)


def test_score_buckets_split_exactly_where_verdicts_do(trained):
    # A message that the site reported as spam, against the model's view, scores exactly 5.0.
    trained.call("/v1/learn/spam", ham(30))
    scores = [trained.call("/v1/check", message)["score"] for message in (ham(30), ham(31), spam(31), GTUBE)]
    trained.call("/v1/forget", ham(30))
    assert scores[0] == 5.0
    seen = samples(trained)
    assert [seen["spamd_score_bucket", bound] for bound in ("-0.1", "4.9", "+Inf")] == [1, 1, 4]
    bands = trained.call("/v1/status")["scores"]
    for score in scores:
        [band] = [
            b for b in bands if (b["low"] is None or b["low"] <= score) and (b["high"] is None or score < b["high"])
        ]
        assert band["count"] and band["verdict"] == ("spam" if score >= 5 else "ham")
