"""Which of 20 words was in another user's report? What an account with no rights can tell of that."""

import random
import re
import string

import pytest

from tests.daemon_process import Daemon
from tests.peers.spamc_client import ask
from tests.protocols.other_accounts import STRANGER, account, needs_root
from tests.sample_mail import ham, spam, train

pytestmark = needs_root


@pytest.fixture(scope="module")
def daemon(shared_home):
    """Each of its ten trials is 20 words, of which a user has reported the first."""
    dice = random.Random(1)
    with Daemon(shared_home / "spamd") as daemon:
        train(daemon)
        words = ["".join(dice.choices(string.ascii_lowercase, k=9)).encode() for _ in range(200)]
        daemon.trials = [words[start : start + 20] for start in range(0, 200, 20)]
        for n, (secret, *_) in enumerate(daemon.trials):
            daemon.call(f"/v1/learn/spam?user=user{n}", ham(n) + secret + b"\n")
        yield daemon


def body(raw):
    return raw.partition(b"\n\n")[2]


def check(daemon, uid, text):
    raw = b"From: a@b.example\nSubject: Note\n\n%b\n" % text
    with account(uid):
        reply = ask(daemon.ports["spamc"], "CHECK", raw, f"User: {STRANGER}")
    return float(re.search(rb"; (\S+) /", reply)[1])


def found(daemon, score):
    """In how many trials the reported word alone scores highest."""
    return sum(score(secret) > max(map(score, others)) for secret, *others in daemon.trials)


def score_metrics(daemon):
    page = daemon.request("GET", "/metrics", headers={})[1]
    return [float(line.split()[-1]) for line in page.splitlines() if line.startswith(b"spamd_score_")]


@pytest.mark.parametrize("around", [b"", body(ham(50)), body(spam(50))], ids=["alone", "in ham", "in spam"])
def test_a_guests_score_does_not_show_the_word(daemon, around):
    roots, guests = (found(daemon, lambda word, uid=uid: check(daemon, uid, around + word)) for uid in (0, STRANGER))
    assert (roots >= 5, guests) == (True, 0)  # Some reports do not teach the site.


def test_nor_do_the_metrics_which_anyone_may_read(daemon):
    def rise(text):
        before = score_metrics(daemon)
        check(daemon, STRANGER, text)
        return tuple(round(after - earlier, 1) for after, earlier in zip(score_metrics(daemon), before, strict=True))

    rises = {rise(body(spam(n))) for n in range(20) if check(daemon, 0, body(spam(n))) >= 5}
    assert len(rises) == 1


def test_a_guest_gets_the_true_verdict(daemon):
    texts = [body(kind(n))[: 20 * n] for n in range(15) for kind in (ham, spam)]
    true, told = ([check(daemon, uid, text) for text in texts] for uid in (0, STRANGER))
    assert told == [5.0 if score >= 5 else 0.0 if score >= 0 else -5.0 for score in true]
    assert set(told) == {5.0, 0.0, -5.0}
