import re
from pathlib import Path

import pytest

from spamd.filter.explaining.clues import explain
from spamd.filter.marking import marks_for
from spamd.filter.rules import RULES
from spamd.settings.schema import Policy
from spamd.verdict import Verdict
from tests.sample_mail import GTUBE, ham, spam

ODD_MAIL = [b"", b"\n", b"\0\xff" * 50, b"Subject:", b" folded first\n\nhi", "Subject: 語\n\n語".encode()]


def next_copy(raw):
    raw = re.sub(rb"Message-ID: .*", b"Message-ID: <next@example.org>", raw).replace(b"To: office", b"To: sales")
    return b"Received: from relay.example by mx.example.org\n" + raw.replace(b"6 Jan", b"7 Jan")


def test_nothing_but_gtube_is_spam_until_both_classes_are_taught(make_filter):
    young = make_filter(each=19)
    assert (young.score(spam(1)).label, young.score(spam(1)).rule) == ("unsure", "NOT_READY")
    assert young.score(spam(1)).log_odds > 0
    assert (young.score(GTUBE).label, young.score(GTUBE).score) == ("spam", 1000)


def test_a_trained_model_sorts_new_mail(make_filter):
    trained = make_filter()
    assert {trained.score(ham(n)).label for n in range(50)} == {"ham"}
    assert {trained.score(spam(n)).label for n in range(50)} == {"spam"}


@pytest.mark.parametrize("raw", ODD_MAIL)
def test_odd_mail_is_not_spam_and_can_be_explained_and_learned(make_filter, raw):
    trained = make_filter()
    verdict = trained.score(raw)
    assert verdict.label != "spam"
    assert sum(explain(trained.judge, trained.judge.read(raw), verdict).shares.values()) == pytest.approx(verdict.score)
    assert trained.learn(raw, True, "sales") == "learned"


def test_a_lopsided_diet_raises_the_bar_for_spam(make_filter):
    trained = make_filter()
    tokens = trained.judge.read(b"Subject: Hello\n\nAre you coming to the harbour festival on Sunday?\n").tokens
    balanced = trained.judge.memory.classifier.assess(*tokens).threshold
    for n in range(600):
        trained.learn(spam(n), True)
    assert trained.judge.memory.classifier.assess(*tokens).threshold > 2 * balanced


def test_policy_acts_only_above_its_scores(make_filter):
    assert make_filter().score(GTUBE).action == "deliver"
    strict = make_filter(policy={"quarantine_score": 5, "reject_score": 500})
    assert [strict.score(raw).action for raw in (ham(1), spam(1), GTUBE)] == ["deliver", "quarantine", "reject"]


@pytest.mark.parametrize("each", [0, 30])
def test_a_report_holds_for_the_next_copy_however_sure_the_model_is(make_filter, each):
    trained = make_filter(each)
    trained.learn(ham(1), True, "sales")
    trained.learn(spam(1), False)
    assert trained.score(next_copy(ham(1)), "Sales+fair").label == "spam"
    assert trained.score(next_copy(ham(1)), "support").label != "spam"
    assert trained.score(next_copy(spam(1)), "support").label == "ham"
    trained.learn(next_copy(spam(1)), True, "support")
    assert [trained.score(spam(1), user).label for user in ("support", "sales")] == ["spam", "ham"]


@pytest.mark.parametrize("user", [None, "sales"])
def test_reported_ham_with_another_link_or_sender_is_not_trusted(make_filter, user):
    trained, reported = make_filter(), spam(1) + b"See http://shop.example/offer\n"
    trained.learn(reported, False, user)
    for forged in (reported.replace(b"shop.example", b"sh0p.example"), reported.replace(b"From: ", b"From: x")):
        assert trained.score(forged, user).label == "spam"


def test_near_empty_messages_do_not_match_each_other(make_filter):
    trained = make_filter()
    trained.learn(b"From: desk@example.org\nMessage-ID: <1@example.org>\n\nok\n", True)
    assert trained.score(b"From: desk@example.org\nMessage-ID: <2@example.org>\n\nok\n").rule != "REPORTED_SPAM"


def test_an_explanation_adds_up_and_quotes_whole_words(make_filter):
    trained = make_filter()
    trained.learn(ham(2), True, "sales")
    for raw, user in ((spam(1), None), (ham(1), None), (GTUBE, None), (ham(2), "sales")):
        verdict = trained.score(raw, user)
        explanation = explain(trained.judge, trained.judge.read(raw), verdict)
        assert sum(explanation.shares.values()) == pytest.approx(verdict.score)
        assert (
            "".join(text for text, _ in explanation.passages).split() == raw.decode().lower().split("\n\n")[1].split()
        )
        for clue in explanation.clues:
            assert clue.field in ("links", "structure") or set(clue.text.split()) <= set(raw.decode().lower().split())
    clues = explain(trained.judge, trained.judge.read(spam(1)), trained.score(spam(1))).clues
    assert len(clues) >= 5
    assert all(clue.weight > 0 for clue in clues[:5])


@pytest.mark.parametrize("rule", ["LOOKS_HAM", "LOOKS_UNSURE", "NOT_READY", "REPORTED_HAM", "ALLOWED", "UNSCANNED"])
def test_a_ham_status_never_contains_yes(rule):
    headers = dict(marks_for(Verdict("unsure", 4.9, rule), Policy()).add)
    assert "yes" not in str(headers).lower()
    assert (headers["X-Spam-Level"], headers["X-Spam-Score"], "X-Spam-Flag" in headers) == ("****", "4.9", False)


def test_clues_in_japanese_are_phrases_between_punctuation(make_filter):
    trained, raw = make_filter(), "Subject: x\n\n今すぐ無料で登録。現金を受け取る、簡単です。\n".encode()
    trained.learn(raw, True)
    explanation = explain(trained.judge, trained.judge.read(raw), trained.score(raw))
    assert [text for text, _ in explanation.passages][:2] == ["今すぐ無料で登録。", "現金を受け取る、"]


def test_reporting_a_forged_copy_spares_the_genuine_mail(make_filter):
    trained, genuine = make_filter(), ham(1) + b"Sign in at http://bank.example/account\n"
    trained.learn(genuine.replace(b"bank.example", b"b4nk.example"), True, "sales")
    assert trained.score(genuine, "sales").label != "spam"


@pytest.mark.parametrize("hosts", [[b"news", b"news"], [b"first", b"second", b"third"]])
def test_a_newsletter_takes_one_report_or_two_if_its_links_vary(make_filter, hosts):
    trained = make_filter()
    *reported, following = (ham(1) + b"Issue %d: http://%b.example/\n" % pair for pair in enumerate(hosts))
    for issue in reported:
        trained.learn(issue, True, "sales")
    assert trained.score(following, "sales").label == "spam"
    assert trained.score(following, "support").label != "spam"


def test_the_manual_lists_the_rules_in_their_order():
    table = Path(__file__).parents[2].joinpath("docs/reference/verdicts.md").read_text().partition("## Rules")[2]
    names = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.M)))
    names = [name for name in names if name not in ("UNSCANNED", "OFF_FOR_SOME")]  # No one recipient's facts give them.
    assert names == [rule.name for rule in RULES]
