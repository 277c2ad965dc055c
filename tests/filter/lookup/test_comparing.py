import json
import random
from types import SimpleNamespace

import pytest

from spamd.filter.lookup.comparing import outcome, weighed
from spamd.record.disagreements import Disagreement
from tests.host.sweep.filed_mail import put
from tests.sample_mail import ham, spam, train

SAID_SPAM, SAID_HAM = (b"X-Spam-Status: %b required=5.0 tests=A\n" % s for s in (b"Yes, score=9", b"No, score=0"))


@pytest.mark.parametrize(
    ("spamd_said", "shadow", "evidence", "expected"),
    [
        ("spam", True, [], "undecided"),
        ("spam", True, ["sweep spam"], "spam"),  # It reached the inbox, so somebody moved it.
        ("spam", True, ["sweep ham"], "ham"),
        ("ham", True, ["sweep spam"], "left_in_junk"),
        ("ham", True, ["trap spam"], "spam"),
        ("ham", True, ["sweep spam", "socket ham"], "ham"),
        ("spam", False, ["sweep spam"], "undecided"),  # spamd may not be its own witness.
        ("ham", False, ["sweep spam"], "spam"),
        ("spam", True, ["sweep ham", "socket spam"], "spam"),
        ("spam", True, ["socket ham", "socket spam"], "ham"),
    ],
)
def test_what_people_did_decides(spamd_said, shadow, evidence, expected):
    lessons = [
        SimpleNamespace(source=source, label=label, kind="report" if source == "socket" else "observation")
        for source, label in map(str.split, evidence)
    ]
    assert outcome(Disagreement(1, b"", spamd_said == "spam", shadow), lessons) == expected


class Trial:
    """Disagreements whose truth is known. Users report most mistakes of the filter in charge, and none of spamd's."""

    def __init__(self, seed, spamd_caught, spamd_lost, other_caught, other_lost):
        dice, self.cases, self.truth, self.lessons = random.Random(seed), [], {}, {}
        kinds = [(True, "spam")] * spamd_caught + [(True, "ham")] * spamd_lost
        kinds += [(False, "spam")] * other_caught + [(False, "ham")] * other_lost
        for number, (is_spam, truth) in enumerate(kinds):
            self.cases.append(Disagreement(number, dice.randbytes(16), is_spam, True))
            self.truth[number] = truth
            if is_spam == (truth == "spam") and dice.random() < 0.6:
                self.label(number, truth, "socket")
            elif not is_spam and dice.random() < 0.5:
                self.label(number, "spam", "sweep")

    def label(self, number, label, source):
        lesson = SimpleNamespace(source=source, label=label, kind="observation" if source == "sweep" else "report")
        self.lessons.setdefault(self.cases[number].identity, []).append(lesson)

    def of(self, identity):
        return self.lessons.get(identity, [])


@pytest.mark.parametrize(
    ("counts", "winner"),
    [
        ((25, 100, 54, 2), "other"),
        ((300, 2, 40, 60), "spamd"),
        ((80, 60, 10, 5), "neither"),
        ((50, 900, 900, 20), "other"),
    ],
)
def test_no_wrong_winner_is_named_and_a_sample_finds_the_right_one(counts, winner):
    for seed in range(5):
        trial, labelled = Trial(seed, *counts), 0
        figures, _, sample = weighed(trial.cases, trial)
        low, high = figures["caught_more_range"]
        assert low <= counts[0] - counts[2] <= high
        low, high = figures["lost_fewer_range"]
        assert low <= counts[3] - counts[1] <= high
        while not figures["winner"]:
            for number in sample:
                trial.label(number, trial.truth[number], "console")
            labelled += len(sample)
            figures, _, sample = weighed(trial.cases, trial)
        assert figures["winner"] == winner and labelled <= 100


def test_compare_follows_a_trial(start_daemon):
    daemon = start_daemon(policy={"shadow": True, "other_filter": "spamassassin"})
    assert b"No mail was scanned in this period" in daemon.cli("compare").stdout
    daemon.call("/v1/check", SAID_HAM + spam(0))
    train(daemon)
    mail = [SAID_HAM + spam(n) for n in range(1, 5)] + [SAID_SPAM + ham(1), SAID_SPAM + ham(2)]
    for message in (*mail, SAID_HAM + ham(3), SAID_SPAM + spam(5), ham(4), b"X-Bogosity: Spam\n" + ham(5)):
        daemon.call("/v1/check?user=sales", message)
    for n in (1, 2, 3):
        daemon.call("/v1/learn/spam?user=sales", spam(n))
    daemon.call("/v1/learn/ham?user=sales", ham(1))
    daemon.call("/v1/learn/spam?user=sales", ham(3))
    for message in (SAID_HAM + ham(3), mail[0]):  # An administrator looks into them, which changes no figure.
        daemon.call("/v1/check?user=sales", message)

    text = daemon.cli("compare").stdout.decode()
    assert text.startswith("spamd did better.\nOf 8 messages, spamd would have caught between 2 more and 4 more spam")
    assert "lost between 2 fewer and 0 fewer good messages" in text and "guess" not in text
    assert "SpamAssassin.\nThey disagreed on 6, with 2 still undecided" in text
    assert "1 message from before spamd had enough" in text and "2 messages with no verdict" in text
    undecided = json.loads(daemon.cli("compare", "--outcome", "undecided", "--json").stdout)["verdicts"]
    assert [(row["verdict"], row["subject"][-1]) for row in undecided] == [("ham", "2"), ("spam", "4")]
    assert daemon.call("/v1/compare?filter=bogofilter")["only_other"]["undecided"] == 1
    assert len(json.loads(daemon.cli("compare", "--sample", "--json").stdout)["verdicts"]) == 2
    assert daemon.request("GET", "/v1/compare?filter=other")[0] == 400

    daemon.call("/v1/undo?user=sales&label=spam", b"")
    assert daemon.call("/v1/compare")["undecided"] == 5
    assert daemon.call("/v1/compare")["winner"] is None

    for user in ("office", "office", "sales"):  # Another recipient's copy counts, whether the two agree or not.
        for message in (mail[0], SAID_SPAM + spam(5)):
            daemon.call(f"/v1/check?user={user}", message)
            daemon.call("/v1/check", message)
    for n in range(20):  # Senders' own filters.
        daemon.call("/v1/check", b"X-Bogosity: Ham\n" + ham(100 + n))
    answer = daemon.call("/v1/compare")
    assert (answer["filter"], answer["messages"], answer["agreed"]) == ("SpamAssassin", 10, 3)


def test_a_catch_that_spamd_owes_to_the_other_filter_is_said_to_be_shared(start_daemon):
    daemon = start_daemon(policy={"shadow": True, "other_filter": "spamassassin"})
    assert daemon.call("/v1/check", SAID_SPAM + spam(0))["rule"] == "OTHER_FILTER"
    answer = daemon.call("/v1/compare")
    assert answer["agreed"] == 1 and "Without SpamAssassin, spamd may catch less" in answer["summary"][1]


def test_the_sweep_settles_disagreements_and_counts_no_correction(start_daemon, home):
    daemon, maildir = start_daemon(policy={"shadow": True}), home / "mail/sales/Maildir"
    train(daemon)
    filed = {SAID_SPAM + ham(1): ".Junk", SAID_HAM + spam(1): ".Junk", SAID_HAM + spam(2): ""}
    before = daemon.call("/v1/status")["corrections"]
    for message, folder in filed.items():
        daemon.call("/v1/check?user=sales", message)
        put(maildir / folder, b"Received: by mx.example.org\n" + message, "S")
    assert daemon.cli("sweep", home / "mail").returncode == 0
    answer = daemon.call("/v1/compare")
    assert [row["outcome"] for row in answer["verdicts"]] == ["ham", "spam", "left_in_junk"]
    assert (answer["caught_more"], answer["lost_fewer"]) == (0, -1)
    assert daemon.call("/v1/status")["corrections"] == before


def test_mail_that_rspamd_left_unmarked_is_its_ham(start_daemon):
    daemon = start_daemon(policy={"shadow": True})
    train(daemon, 20)
    for message in (b"X-Spam: Yes\n" + spam(1), spam(2), ham(1)):
        daemon.call("/v1/check", message)
    answer = daemon.call("/v1/compare")
    assert (answer["filter"], answer["agreed"], answer["only_spamd"]["undecided"]) == ("Rspamd", 2, 1)
