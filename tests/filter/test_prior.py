"""spamd arrives knowing what ordinary good mail looks like."""

import gzip
import mailbox
import random
from pathlib import Path

import numpy as np
import pytest

from scripts import good_mail
from scripts.generate_files import prior_readings
from spamd.learning import prior
from spamd.learning.shared_memory import SLOT_BITS
from tests.account_mail import account_notices
from tests.learning.node import Node
from tests.sample_mail import ham, spam

_SAMPLE = Path(__file__).parents[2] / "corpora" / "sample"
_LURES = [
    "Your account has been locked, so sign in to verify your password.",
    "Your order could not be delivered. Confirm your address here.",
    "We got a request to close your account within an hour.",
    "Ihr Konto wurde gesperrt. Bitte Passwort über diesen Link ändern.",
    "Votre compte expire. Confirmez votre mot de passe ici.",
    "Sua conta expira em dez minutos. Confirme sua senha aqui.",
]


def designed(sender, subject, text, host):
    return (
        f"From: {sender}\nTo: user@example.org\nSubject: {subject}\nMIME-Version: 1.0\n"
        'Content-Type: text/html; charset="utf-8"\n\n<html><body><table width="600"><tr><td>'
        f'<p>{text}</p><p><a href="https://{host}/open" style="color:#0b57d0">Unsubscribe</a></p></td></tr></table>'
    ).encode()


def phishing(n):
    text = " ".join(random.Random(n).sample(_LURES, 3))
    return designed(f"Service {n} <no-reply@bank{n}.example>", f"Your account {n}", text, f"login{n}.example")


def receipt(n):
    text = f"Thank you for your order {n}. We have packed {n} lamps and a blue rug, and they leave our shop on Monday."
    return designed(f"Lamp shop <orders@lamps{n}.example>", f"Your order {n}", text, f"lamps{n}.example")


def sample():
    boxes = {label == "spam": mailbox.mbox(_SAMPLE / f"{label}.mbox") for label in ("ham", "spam")}
    return [(message.as_bytes(), is_spam) for is_spam, box in boxes.items() for message in box]


@pytest.fixture
def narrow(make_filter):
    """Taught people's mail and phishing, as on a site whose first batch was one person's correspondence."""
    site = make_filter(each=200, slot_bits=SLOT_BITS)
    for n in range(100):
        site.learn(phishing(n), True)
    return site


def test_the_shipped_prior_is_what_the_texts_give():
    assert gzip.decompress(prior.FILE.read_bytes()) == prior_readings(), "run: make generated"
    assert len({text["lang"] for text in good_mail.texts()}) >= 15


def test_it_spares_the_first_sign_in_codes_but_not_known_phishing(make_filter):
    def junked():
        return sum(site.score(raw).label == "spam" for raw in account_notices())

    site = make_filter(each=0, slot_bits=SLOT_BITS)
    lessons = [(ham(n), False) for n in range(100)] + [(phishing(n), True) for n in range(10)] + sample()
    for raw, is_spam in random.Random(1).sample(lessons, len(lessons)):
        site.learn(raw, is_spam)
    assert {site.score(phishing(n)).label for n in range(200, 220)} == {"spam"}
    with_prior = junked()
    site.judge.memory.prior[:] = 0
    assert 3 * with_prior < junked()


def test_a_spam_folder_taught_after_the_ham_leaves_unfamiliar_mail_about_where_a_mix_would(make_filter):
    def points(lessons):
        site = make_filter(each=0, slot_bits=SLOT_BITS)
        for raw, is_spam in lessons:
            site.learn(raw, is_spam)
        assert {site.score(phishing(n)).label for n in range(200, 220)} == {"spam"}
        return np.mean([site.score(raw).score for raw in account_notices()])

    lessons = [(write(n), write is not ham) for write in (ham, spam, phishing) for n in range(100)] + sample()
    mixes = [random.Random(seed).sample(lessons, len(lessons)) for seed in range(3)]
    rises = [points(sorted(mix, key=lambda lesson: lesson[1])) - points(mix) for mix in mixes]
    assert np.mean(rises) < 0.25


def test_a_site_with_far_more_spam_than_ham_needs_far_more_evidence(make_filter):
    site, thresholds = make_filter(each=100), []
    for start in (100, 250, 400, 550):
        thresholds.append(site.judge.read(ham(0)).scored.site.threshold)
        for n in range(start, start + 150):
            site.learn(spam(n), True)
    assert thresholds == sorted(thresholds) and thresholds[-1] > 1.5 * thresholds[0]


def test_it_never_makes_a_token_a_sign_of_good_mail(narrow):
    memory, hashes = narrow.judge.memory, narrow.judge.read(receipt(1)).tokens.values
    excused = memory.classifier.leanings(hashes)
    memory.prior[:] = 0
    own = memory.classifier.leanings(hashes)
    assert (excused < own - 0.1).any()
    assert (excused <= own + 1e-5).all() and (excused >= np.minimum(own, 0) - 1e-5).all()


def test_the_sites_own_lessons_overrule_it(narrow):
    def variant(raw, n):
        return raw.replace(b"\nSubject: ", b"\nSubject: %d " % n, 1)

    for raw in random.Random(1).sample(good_mail.messages(), 10):
        for n in range(10):
            narrow.learn(variant(raw, n), True)
        assert narrow.score(variant(raw, 99)).rule == "LOOKS_SPAM"


def test_it_is_no_lesson(tmp_path):
    node = Node(tmp_path, slot_bits=SLOT_BITS)
    assert (node.history().total, node.memory.counts.any(), node.memory.prior.any()) == (0, False, True)
    empty = node.digest
    node.learn(ham(1), "ham")
    node.learn(spam(1), "spam")
    node.memory.prior[:] = 0
    node.undo(last=2)
    assert node.digest == empty
