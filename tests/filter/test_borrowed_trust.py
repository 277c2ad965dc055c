"""What a sender borrows from good mail earns no trust, and what good mail shares with a scam is not held against it."""

import random

import pytest

from spamd.filter.explaining.clues import explain
from spamd.filter.explaining.reasons import Case, reasons
from spamd.verdict import Envelope
from tests.sample_mail import ham, spam

_SCAMS = [
    "Your card has been charged for a bitcoin purchase. If you did not authorise this, call our fraud desk at once.",
    "Your card has been charged for an antivirus plan. If you did not authorise this, call our fraud desk today.",
]
_NOTES = ["Shelves for the hall, as quoted.", "Windows, inside and out.", "Birthday cake.", "Piano lessons in May."]


def body(raw):
    return raw.partition(b"\n\n")[2]


def padded(raw, before, after):
    def padding(size):
        return b"".join(body(ham(n)) for n in range(size // 150))[:size] + b"\n"

    head, _, pitch = raw.partition(b"\n\n")
    return head + b"\n\n" + padding(before) + pitch * 2 + padding(after)


def told(site, raw):
    message, envelope = site.judge.read(raw), Envelope("test")
    return " ".join(reasons(Case(site.judge, message, site.judge.verdict(message, envelope), envelope)))


@pytest.mark.parametrize(("before", "after"), [(0, 3500), (3500, 0), (20_000, 20_000), (100_000, 100_000)])
def test_padding_does_not_hide_the_pitch(make_filter, before, after):
    site = make_filter(each=100)
    assert {site.score(padded(spam(n), before, after)).label for n in range(10)} == {"spam"}
    assert {site.score(padded(ham(n), before, after)).label for n in range(10)} == {"ham"}


@pytest.mark.parametrize("filler", [b"= ", b".\n", b"x"])
def test_filler_without_words_does_not_hide_the_pitch(make_filter, filler):
    head, _, pitch = spam(1).partition(b"\n\n")
    assert make_filter(each=100).score(head + b"\n\n" + filler * 5000 + b" " + pitch).label == "spam"


def test_repeated_words_do_not_draw_the_passage_away(make_filter):
    site = make_filter(each=100)
    for n in range(10):
        assert site.score(padded(spam(n), 3500, 1000) + b"cash prize " * 4000 + body(ham(n))).label == "spam"


def test_padding_does_not_hide_a_pitch_that_has_no_spaces(make_filter):
    good = "下周三下午在三楼会议室召开例会 附件是修改后的设计文档 麻烦你看一下第三章的数据 这个问题我们周五再讨论"
    bad = "本公司长期代开各类增值税发票 注册即送八百八十八元彩金 加微信领取内部涨停股票 在家兼职每天轻松赚五百元"
    site, chance = make_filter(each=100), random.Random(1)

    def letter(*pieces):
        clauses = [clause for text, count in pieces for clause in chance.choices(text.split(), k=count)]
        return ("Subject: 你好\n\n" + "，".join(clauses)).encode()

    for _ in range(30):
        site.learn(letter((good, 6)), False)
        site.learn(letter((bad, 6)), True)
    assert site.score(letter((good, 150), (bad, 20), (good, 150))).label == "spam"
    assert site.score(letter((good, 320))).label == "ham"


def test_a_passage_is_explained_among_all_the_text_and_is_what_a_report_teaches(make_filter):
    site, raw = make_filter(each=100), padded(spam(1), 5000, 5000)
    message, verdict = site.judge.read(raw), site.score(raw)
    explanation = explain(site.judge, message, verdict)
    assert "".join(text for text, _ in explanation.passages).encode() == message.reading.text
    assert sum(explanation.shares.values()) == pytest.approx(verdict.score)
    assert explanation.passages[0][1] == explanation.passages[-1][1] == 0 < explanation.shares["text"]
    assert "One passage of its text" in told(site, raw)
    assert message.sample().tokens == site.judge.read(padded(spam(1), 5000, 9000)).sample().tokens


def test_headers_that_claim_a_thread_are_no_sign_of_good_mail(make_filter):
    site, claim = make_filter(each=0), b"In-Reply-To: <1@example.org>\nReferences: <1@example.org>\n"
    for n in range(30):
        site.learn(claim + ham(n), False)
        site.learn(spam(n), True)
    assert site.score(claim + spam(99)).log_odds == site.score(spam(99)).log_odds


def test_a_colleagues_name_on_another_address_scores_like_a_strangers(make_filter):
    def letter(name, address, text):
        return f"From: {name} <{address}>\nTo: office@example.org\nSubject: Today\n\n{text}\n\n{name}\n".encode()

    site, colleague = make_filter(each=0), "Marguerite Oyelaran"
    for n in range(40):
        site.learn(letter(colleague, "director@example.org", body(ham(n)).decode()) if n % 2 else ham(n), False)
        site.learn(spam(n), True)
    request = "I have changed banks. Please send my next salary to a new account."
    borrowed, strangers = (letter(name, "exec41@postbox.example", request) for name in (colleague, "Walter Brandvold"))
    genuine = letter(colleague, "Director@example.org", request)
    assert site.score(borrowed).score > site.score(strangers).score - 0.5 > site.score(genuine).score + 1
    assert ["belongs to another address" in told(site, raw) for raw in (borrowed, strangers, genuine)] == [
        True,
        False,
        False,
    ]
    site.learn(borrowed, False)
    assert "belongs to another address" not in told(site, borrowed.replace(b"Today", b"Tomorrow"))


@pytest.mark.parametrize(
    ("colleague", "stranger"), [("Maria Oyelaran", "Walty Brandvol"), ("Ольга Мороз", "Игорь Лунев")]
)
def test_a_borrowed_name_is_as_suspect_as_any_new_one(make_filter, colleague, stranger):
    def letter(name, address, text="Please send my salary to a new account."):
        return f"From: {name} <{address}>\nSubject: Today\n\n{text}\n\n{name}\n".encode()

    site = make_filter(each=0)
    for n in range(40):  # The ham is long, so a word that no lesson had is likelier in spam.
        site.learn(
            letter(colleague, "director@example.org", "".join(body(ham(n + i)).decode() for i in range(9))), False
        )
        site.learn(spam(n), True)
    borrowed, strangers = (site.score(letter(name, "exec41@postbox.example")) for name in (colleague, stranger))
    assert borrowed.log_odds == pytest.approx(strangers.log_odds, abs=0.2)


def invoice(n, note, bulk=""):
    return (
        f"From: Paywell <service@paywell.example>\nTo: sales@example.org\nSubject: Invoice {n}\n{bulk}\n"
        f"Hello, a seller has sent you an invoice, which is due on receipt. Note from the seller: {note}\n"
        f"View the invoice at https://paywell.example/invoice/{random.Random(n).getrandbits(30)}\n"
        "Paywell never asks for a password by mail. Nobody reads this mailbox.\n"
    ).encode()


@pytest.mark.parametrize("reporters", [["sales"], ["sales", "sales"], ["sales", "support"]])
def test_reporting_a_scam_does_not_condemn_its_template(make_filter, reporters):
    site = make_filter(each=100)
    for n, note in enumerate(_NOTES[:2] * 3):
        site.learn(invoice(n, note), False)
    for n, user in enumerate(reporters):
        site.learn(invoice(100 + n, _SCAMS[n]), True, user)
    for user in ("sales", "support", "accounts"):
        assert {site.score(invoice(200, note), user).label for note in _NOTES} == {"ham"}
    assert site.score(invoice(300, _SCAMS[0]), "sales").label == "spam"


def test_reporting_a_newsletter_condemns_its_next_issue_for_that_user_though_others_keep_it(make_filter):
    site, bulk = make_filter(each=100), "List-Unsubscribe: <https://paywell.example/leave>\n"
    for n, note in enumerate(_NOTES[:2] * 3):
        site.learn(invoice(n, note, bulk), False)
    site.learn(invoice(100, _SCAMS[0], bulk), True, "sales")
    assert [site.score(invoice(200, _NOTES[3], bulk), user).label for user in ("sales", "support")] == ["spam", "ham"]


def test_a_short_note_under_a_gateways_banner_is_no_near_copy_of_a_reported_one(make_filter):
    def note(name, subject, text):
        return (
            f"From: <{name}@{name}.example>\nTo: sales@example.org\nSubject: {subject}\nMIME-Version: 1.0\n"
            "Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: 7bit\n\n"
            "CAUTION: This message came from outside the company. Do not open its links or files unless you know "
            f"the sender and expected them to write.\n\n{text}\n"
        ).encode()

    site = make_filter(each=100)
    for n in range(8):
        site.learn(note("joiner", f"Quote {n}", _NOTES[n % 4]), False)
    site.learn(note("lottery", "A prize is waiting for you", ""), True, "sales")
    assert {site.score(note("joiner", "Drawings", text), "sales").label for text in ("", "Attached.")} == {"ham"}
    assert site.score(note("lottery", "A prize is waiting for you 2", "Hall."), "sales").label == "spam"
