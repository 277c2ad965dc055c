import base64
import random

import msgspec
import pytest

from spamd.mail.body.page import MARKUP_BYTES, TEXT_BYTES
from spamd.mail.body.parts import GTUBE
from spamd.mail.headers.evidence import HEADERS_BYTES, MAX_UNUSUAL_HEADERS
from spamd.mail.identity import identify
from spamd.mail.reading import LINKS_BYTES, read
from tests.mail.messages import DELIVERY_STEPS, HEADERS, TAG, html, html_part, multipart, part, plain

BASE64 = "Content-Transfer-Encoding: base64\n"
QUOTED = "Content-Transfer-Encoding: quoted-printable\n"
PAGE = '<p align=center title="unseen">Win <a href="https://example.org/Go">now</a><img src="cid:logo">'
INVOICE = part(
    "JVBERi0=", "application/pdf", BASE64 + "Content-Disposition: attachment; filename*=utf-8''B%C3%BCro.pdf\n"
)
SAMPLES = [
    plain("From here on\n>From there\n" + "unbroken" * 400 + "\n end"),
    html("<p>" + '<a href="https://example.org/a">word</a>' * 90 + "\nFrom us"),
    HEADERS + b"References: " + b"<2@example.org>" * 100 + b"\n" + part("caf=C3=A9" * 300, headers=QUOTED),
    HEADERS + multipart("mixed", multipart("alternative", part("a"), html_part(PAGE), boundary="b2"), INVOICE),
]


def test_each_field_holds_its_own_evidence():
    found = read(SAMPLES[3])
    assert (found.subject, found.sender) == ("Claim your prize", "Prize Desk <prizes@example.org>")
    assert found.title == b"claim your prize\nprize desk <prizes@example.org>"
    assert b"message-id: <1@example.org>\n" in found.headers
    assert found.text == b"win now"
    assert found.links == b"https://example.org/go\ncid:logo"
    assert found.attachments == "application/pdf büro.pdf\ntext/html".encode()
    assert found.markup.endswith(b"<p align=center title><a href><img src>")
    assert not found.gtube


def test_plain_mail_has_links_but_no_markup():
    found = read(plain("See <HTTPS://example.org/a>, http://www.example.org/b, or www.example.org/c."))
    assert found.links == b"https://example.org/a\nhttp://www.example.org/b\nwww.example.org/c"
    assert found.markup == b""


@pytest.mark.parametrize("step", DELIVERY_STEPS)
@pytest.mark.parametrize("raw", SAMPLES, ids=range(len(SAMPLES)))
def test_delivery_changes_neither_reading_nor_identity(raw, step):
    delivered = DELIVERY_STEPS[step](raw)
    assert read(delivered, TAG) == read(raw, TAG)
    assert identify(delivered, TAG) == identify(raw, TAG)


def test_any_mix_of_delivery_steps_changes_nothing():
    chance = random.Random(1)
    for _ in range(100):
        raw = delivered = chance.choice(SAMPLES)
        for step in DELIVERY_STEPS.values():
            delivered = step(delivered) if chance.random() < 0.5 else delivered
        assert (read(delivered, TAG), identify(delivered, TAG)) == (read(raw, TAG), identify(raw, TAG))


def test_junk_headers_cannot_dilute_the_senders_own():
    junk = b"".join(b"X-Note-%d: agenda\nCc: agenda\n" % n for n in range(100))
    lines = read(junk + plain("hi")).headers.splitlines()
    assert sum(line.endswith(b"agenda") for line in lines) == MAX_UNUSUAL_HEADERS + 1
    assert lines[-6:] == read(plain("hi")).headers.splitlines()


@pytest.mark.parametrize(
    "parameters",
    [
        'filename="Büro 1.pdf"; size=5',
        "FileName = Büro 1.pdf ; size=5",
        'filename="=?utf-8?q?B=C3=BCro_1.pdf?="',
        "filename*=iso-8859-1'de'B%FCro%201.pdf",
        "filename*1=\" 1.pdf\";\n filename*0*=utf-8''B%C3%BCro",
        'note="filename=a.txt"; filename="Büro 1.pdf',
    ],
)
def test_file_names_are_decoded_in_every_spelling(parameters):
    raw = HEADERS + part("x", "application/pdf; name=other", f"Content-Disposition: attachment; {parameters}\n")
    assert read(raw).attachments.decode() == "application/pdf büro 1.pdf"


def test_a_boundary_or_gtube_is_found_at_any_distance():
    for filler in range(16_300, 16_400):
        found = read(HEADERS + multipart("mixed", part("-*" + "a" * filler + GTUBE, "image/gif"), part("hi")))
        assert (found.text, found.gtube) == (b"hi", True)


@pytest.mark.parametrize("form", ["{} Lunch", "Re: {} Lunch", "Lunch {}"])
@pytest.mark.parametrize(
    "tag",
    [
        *["***SPAM***", "*****SPAM*****", "** Spam **", "*****SPAM(7.2)*****", "[SPAM]", "[spam 7.2]", "{Spam?}"],
        *["[Suspected Spam]", "[JUNK]", "[SPAM-LOW]", "(Possible SPAM)", "[Spam Score: 7/5]", "[SPAM] ***SPAM***"],
        *["{Definitely Spam?}", "[MARKETING]", "[!!Mass Mail]", "[Norton AntiSpam]", "[PMX:###]", "[SPAM-H]"],
        *["[***SPAM*** Score/Req: 07.2/5.0]", "[Junk released by User action]", "[SUSPICIOUS MESSAGE]"],
    ],
)
def test_another_filters_subject_tag_is_shown_but_is_no_evidence(form, tag):
    subject = form.format(tag)
    found, untagged = read(f"Subject: {subject}\n\n".encode()), read(f"Subject: {form.format('')}\n\n".encode())
    assert (found.subject, found.title, found.headers) == (subject, untagged.title, untagged.headers)
    assert found.heading != untagged.heading


@pytest.mark.parametrize("subject", [b"Re: SPAM: Lunch", b"=?utf-8?q?Re=3A_=5BSPAM=5D_Lunch?=", b"SPAM: Re: Lunch"])
def test_a_subject_tag_may_be_a_prefix_or_encoded(subject):
    found = read(b"Subject: " + subject + b"\n\n")
    assert (found.title, found.headers) == (b"re: lunch\n", b"subject: re: lunch\n")


@pytest.mark.parametrize("subject", ["[spambayes] news", "stop spam: a guide", "[spam filters] junk mail", "*spam*"])
def test_a_subject_about_spam_keeps_its_words(subject):
    assert read(f"Subject: {subject}\n\n".encode()).title.decode() == subject + "\n"


def test_claiming_to_be_in_a_thread_is_no_evidence():
    assert read(b"In-Reply-To: <2@example.org>\nReferences: <2@example.org>\n" + plain("hi")) == read(plain("hi"))


def test_a_subject_that_only_tagging_added_is_no_subject():
    assert read(b"Subject: [SPAM]\nTo: a@example.org\n\nhi", TAG) == read(b"To: a@example.org\n\nhi", TAG)


@pytest.mark.parametrize(
    ("value", "subject"),
    [
        (b"=?utf-8?B?Y2Fmw6k=?= time", "café time"),
        (b"=?utf-8?q?caf=C3?=\n =?utf-8?q?=A9_time?=", "café time"),
        (b"c=?iso-8859-1?Q?af\xe9?= time", "café time"),
        (b"=?unheard-of?q?caf=C3=A9?=  time", "café time"),
        ("café time".encode(), "café time"),
        (b"=?utf-7?q?a+2AA-b?=", "ab"),
        (b"red\x1b[31m", "red[31m"),
    ],
)
def test_subjects_are_decoded_for_display(value, subject):
    assert read(b"Subject: " + value + b"\n\n").subject == subject


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [
        ("", "utf-8", "grüne äpfel"),
        ("us-ascii", "utf-8", "grüne äpfel"),
        ("cp037", "ascii", "not ebcdic"),
        ("punycode", "ascii", "not-a-charset"),
        ("ISO-8859-1", "cp1252", "5 € für œufs"),
        ("koi8-r", "koi8-r", "привет"),
        ("gb2312", "gbk", "免費发票"),
        ("ks_c_5601-1987", "cp949", "안녕"),
        ("iso-2022-jp", "iso-2022-jp", "日本語"),
        ("utf-16", "utf-16", "wide text"),
        ("utf-7", "utf-7", "grüne äpfel"),
    ],
)
def test_charsets_are_read_as_mail_clients_read_them(charset, codec, text):
    body = base64.encodebytes(text.encode(codec))
    assert read(HEADERS + part(body, f'text/plain; charset="{charset}"', BASE64)).text.decode() == text


@pytest.mark.parametrize(("charset", "text"), [("iso-8859-1", "März"), ("koi8-r", "Март"), ("iso-2022-jp", "三月")])
def test_a_raw_subject_and_name_are_in_the_charset_of_the_body(charset, text):
    head = f"Subject: {text} =?utf-8?q?caf=C3=A9?=\nFrom: {text} <a@example.org>\n".encode(charset)
    found = read(head + multipart("mixed", part("hi", f"text/plain; charset={charset}")))
    assert (found.subject, found.sender) == (f"{text} café", f"{text} <a@example.org>")
    assert found.heading == read(head + part("hi")).heading


def test_an_escape_that_crashes_a_codec_costs_only_itself():
    raw = HEADERS + part(b"cheap pills \x1b.J\x1bNa", "text/plain; charset=iso-2022-jp-2")
    assert read(raw).text.startswith(b"cheap pills")


DAMAGED = {
    "base64 cut short": HEADERS + part("Y2hlYXAgcGlsbHMgI", headers=BASE64),
    "base64 with a footer": HEADERS + part("Y2hlYXAgcGlsbHMg\n\n-- \nList footer\n", headers=BASE64),
    "base64 with junk": HEADERS + part("Y2h!lYX*AgcG\n\nlsbHM=", headers=BASE64),
    "base64 padded on each line": HEADERS + part("Y2hlYQ==\ncCBwaWxscw==\n", headers=BASE64),
    "a comment on the encoding": HEADERS + part("Y2hlYXAgcGlsbHM=", headers="Content-Transfer-Encoding : Base64 (x)\n"),
    "a padded soft break": HEADERS + part("che= \nap p=69lls", headers=QUOTED),
    "flowed text": HEADERS + part("che \nap pills", "text/plain; format=flowed; delsp=yes"),
    "a space before the first header": b" " + plain("cheap pills"),
    "a malformed header line": b"To: a@example.org\nbroken\n" + html("<b>cheap</b> pills"),
    "no blank line": b"Subject: hi\ncheap pills",
    "no headers": b"cheap pills",
    "no subtype": HEADERS + part("cheap pills", "text"),
    "no boundary": HEADERS + part("cheap pills", "multipart/mixed"),
    "a boundary that never appears": HEADERS + multipart("mixed", part("cheap pills", "multipart/mixed; boundary=x")),
    "no closing boundary": HEADERS + part("--b\n\ncheap pills", "multipart/mixed; boundary=b"),
    "a part without headers": HEADERS + multipart("mixed", b"cheap pills"),
    "a boundary that starts another": HEADERS
    + multipart("mixed", multipart("mixed", part("cheap pills"), boundary="b12")),
    "a forwarded message": HEADERS + multipart("mixed", part(html("cheap pills"), "message/rfc822")),
    "only an attachment": HEADERS
    + multipart("mixed", part(" "), part("cheap pills", headers="Content-Disposition: attachment\n")),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damaged_mail_is_read_as_mail_clients_show_it(damage):
    assert read(DAMAGED[damage]).text == b"cheap pills"


@pytest.mark.parametrize(
    "raw",
    [
        plain(GTUBE),
        plain("filler\n" * 500_000 + GTUBE),
        HEADERS + part(base64.encodebytes(b"filler\n" * 50_000 + GTUBE.encode()), headers=BASE64),
        HEADERS + multipart("alternative", part(GTUBE[:30] + "=\n" + GTUBE[30:], headers=QUOTED), html_part("hi")),
    ],
    ids=["plain", "far down", "encoded", "in the unused part"],
)
def test_gtube_is_found_anywhere_in_the_body(raw):
    assert read(raw).gtube


def test_gtube_in_a_header_does_not_count():
    assert not read(f"Subject: {GTUBE}\n\nhi".encode()).gtube


@pytest.mark.parametrize(
    "deep",
    [
        b"".join(b"Content-Type: multipart/mixed; boundary=n%d\n\n--n%d\n" % (n, n) for n in range(2000)),
        b"Content-Type: message/rfc822\n\n" * 2000,
        b"\nx\n--b1\n" * 30_000,
        html_part("<div>" * 100_000),
        html_part("<p><b " + " ".join(f"a{n}" for n in range(5000)) + ">" + "<p> " * 5000),
        html_part("<table>" + ("word " * 80 + "<tr a=b>") * 4900),
    ],
    ids=["multiparts", "messages", "parts", "elements", "copied tags", "copied text"],
)
def test_past_a_limit_the_message_is_scored_on_what_was_read(deep):
    assert read(HEADERS + multipart("mixed", part("cheap pills"), deep)).text.startswith(b"cheap pills")


def test_any_bytes_give_bounded_valid_evidence():
    chance = random.Random(2)
    splinters = [
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b"=?",
        b"<",
        b"--b1\n",
        b'"',
        "ж\u202e\ufdfa".encode() * 200,
        b" name=\r",
    ]
    splinters += [b'<i style="color:rgb(1,2,3,.);font:.px;margin:-">', b"<style>a>{color:#1}}{", b"&#xd800;", b"&#10;"]
    for _ in range(1500):
        raw = bytearray(chance.choice([*SAMPLES, *DAMAGED.values(), b""]))
        for _ in range(chance.randrange(8)):
            at = chance.randrange(len(raw) + 1)
            raw[at : at + chance.choice([0, 0, 1, 30])] = chance.choice([*splinters, chance.randbytes(9)])
        found = read(bytes(raw))
        identify(bytes(raw))
        (found.subject + found.sender).encode()  # A lone surrogate would raise, as would broken UTF-8 below.
        b" ".join(field for field in msgspec.structs.astuple(found) if isinstance(field, bytes)).decode()
        assert len(found.text) <= TEXT_BYTES
        assert len(found.headers) <= HEADERS_BYTES
        assert len(found.links) <= LINKS_BYTES
        assert len(found.markup) <= MARKUP_BYTES
        assert found.title.count(b"\n") == 1
        assert b"  " not in found.text
