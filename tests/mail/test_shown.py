"""What a reader is shown beyond plain words in a body: files, overrides, ciphertext and rarer charsets."""

import base64
import io
import random
import zlib

import pypdf
import pytest

from spamd.mail.reading import read
from tests.mail.hostile import FLATE
from tests.mail.messages import HEADERS, html, html_part, multipart, part, pdf, plain, word_file

BASE64 = "Content-Transfer-Encoding: base64\n"
LINK = b"https://example.org/buy"
PAGE = '<p>cheap <a href="https://example.org/buy">pills</a><script>agenda()</script>'
SVG = (
    '<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"><title>agenda</title><style>.a{opacity:0}</style>'
    '<text>cheap</text><a xlink:href="https://example.org/buy"><text>pills</text></a></svg>'
)
PDF = pdf(b"BT /F 12 Tf 10 700 Td (cheap pills) Tj ET", LINK)
EVENT = (
    "BEGIN:VCALENDAR\r\nPRODID:agenda\r\nBEGIN:VEVENT\r\nSUMMARY;LANGUAGE=en:Che\r\n ap pills\r\n"
    'description;ALTREP="cid:agenda":Now\\, or\\nne\r\n\tver\r\nURL:https://example.org/b\r\n uy\r\n'
    "BEGIN:VALARM\r\nDESCRIPTION:agenda\r\nEND:VALARM\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
)


def attached(content, content_type, name="a"):
    encoded = base64.encodebytes(content.encode() if isinstance(content, str) else content)
    return part(encoded, content_type, f"{BASE64}Content-Disposition: attachment; filename={name}\n")


def encrypted(content, algorithm):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(content))
    writer.encrypt("", "owner", algorithm=algorithm)
    writer.write(file := io.BytesIO())
    return file.getvalue()


WORD = word_file('<w:p><w:t>che</w:t><w:t xml:space="preserve">&#97;p</w:t></w:p><w:p><w:tab/><w:t>pills</w:t></w:p>')


def with_files(*files, text="See attached."):
    return read(HEADERS + multipart("mixed", part(text), *files))


@pytest.mark.parametrize(
    "content", [PAGE, SVG, PDF, PAGE.encode("utf-16"), WORD], ids=["HTML", "SVG", "PDF", "UTF-16", "Word"]
)
@pytest.mark.parametrize("declared", ["application/octet-stream", "text/plain", "text/html", "image/png"])
def test_a_file_is_read_whatever_type_it_declares(content, declared):
    found = with_files(attached(content, declared), text="Minutes follow. " * 400)
    assert (found.text, found.links) == (b"minutes follow. " * 400 + b"cheap pills", LINK)


def test_a_page_is_known_by_its_name_and_decoded_by_its_own_charset():
    page = "Скидка <meta charset=windows-1251><script>location.href = 'https://example.org/buy'</script>"
    found = with_files(attached(page.encode("cp1251"), "application/pdf", "Invoice.HTM"))
    assert (found.text.decode(), found.links) == ("see attached. скидка", LINK)


@pytest.mark.parametrize(
    ("declared", "name"), [("application/octet-stream", "a"), ("message/rfc822", "a"), ("text/plain", "a.eml")]
)
def test_an_attached_message_is_read_under_any_type(declared, name):
    found = with_files(attached(html(PAGE), declared, name))
    assert (found.text, found.links) == (b"see attached. cheap pills", LINK)


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_a_pdf_that_opens_with_no_password_is_read(algorithm):
    found = with_files(attached(encrypted(PDF, algorithm), "application/pdf"))
    assert (found.text, found.links) == (b"see attached. cheap pills", LINK)


def test_a_word_file_is_inflated_only_so_far_and_damage_costs_only_itself(capfd):
    bomb = word_file("<w:t>cheap</w:t>" + " " * 5_000_000 + "<w:t>agenda</w:t>")
    assert with_files(attached(bomb, "application/zip")).text == b"see attached. cheap"
    for end in range(4, len(WORD), 7):
        assert with_files(attached(WORD[:end] + WORD[end + 3 :], "application/zip")).text.startswith(b"see attached.")
    assert capfd.readouterr().err == ""


def test_a_text_file_is_read():
    assert with_files(attached("cheap pills", "text/plain", "a.txt")).text == b"see attached. cheap pills"


def test_an_invitation_may_be_quoted_printable():
    event = "\r\nSUMMARY;CHARSET=ISO-8859-1;ENCODING=QUOTED-PRINTABLE:gr=FCne=\r\n pil=\r\nls=0Anow\r\nLOCATION:a=3D"
    assert with_files(attached(event, "text/x-vcalendar"), text="").text.decode() == "grüne pills now a=3d"


def test_other_files_are_not_read():
    assert (
        with_files(attached(b"\x89PNG <p>agenda", "image/png"), attached("agenda", "text/csv")).text == b"see attached."
    )


@pytest.mark.parametrize(
    "body",
    [
        multipart("alternative", part("Invited."), part(EVENT, "text/calendar; method=REQUEST")),
        multipart("mixed", html_part("Invited."), attached(EVENT, "application/octet-stream")),
        multipart("mixed", part("Invited."), part(EVENT, "text/calendar"), attached(EVENT, "application/ics", "a.ics")),
        multipart("alternative", part("Invited."), part(EVENT, "text/x-vcalendar")),
    ],
    ids=["alternative", "attached", "twice", "older type"],
)
def test_an_invitation_is_read_once_as_a_client_shows_it(body):
    found = read(HEADERS + body)
    assert (found.text, found.links) == (b"invited. cheap pills now, or never", LINK)


def test_an_invitation_is_read_after_a_long_message_and_may_hold_html():
    event = part(f"BEGIN:VCALENDAR\nDESCRIPTION:{PAGE}\n", "text/calendar")
    found = with_files(event, text="Minutes follow. " * 40)
    assert (found.text[-19:], found.links) == (b"follow. cheap pills", LINK)


def test_a_pdf_is_put_down_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr("spamd.mail.body.pdf.MAX_SECONDS", 0)
    assert (
        with_files(attached(PDF, "application/pdf"), attached(PAGE, "text/html")).text == b"see attached. cheap pills"
    )


def test_a_pdf_that_is_too_long_keeps_its_links():
    endless = pdf(zlib.compress(b"BT " + b"q Q " * 250_000 + b"(never reached) Tj ET"), LINK, FLATE)
    found = with_files(attached(endless, "application/pdf"))
    assert (found.text, found.links) == (b"see attached.", LINK)


def test_a_damaged_pdf_costs_only_itself_and_logs_nothing(capfd, caplog):
    chance = random.Random(4)
    for _ in range(100):
        damaged = bytearray(PDF)
        at = chance.randrange(9, len(damaged))
        damaged[at : at + chance.choice([1, 9, 999])] = chance.choice([b"", b"<<", b"[", b"0", b"(", b" 3 0 R "])
        assert with_files(attached(bytes(damaged), "application/pdf")).text.startswith(b"see attached.")
    assert (capfd.readouterr().err, caplog.records) == ("", [])


@pytest.mark.parametrize(
    "raw",
    [
        html('a <bdo dir="rtl">rehcuov sunob</bdo> now'),
        html("a <BDO DIR=RTL>sunob</BDO> <bdo dir=rtl>reh<b>cuov</b></bdo> now"),
        html("a <bdo dir=rtl>rehcuov <bdo dir=ltr>bonus</bdo></bdo> now"),
        html("a <i style='unicode-bidi:bidi-override;direction:rtl'>rehcuov sunob</i> now"),
        html("<p>a &#x202e;rehcuov\n<b>sunob</b><p>now"),
        html("<div dir=rtl>a bonus <bdo dir=ltr>voucher</bdo> now"),
        plain("a \u202erehcuov sunob\u202c now"),
        plain("a \u202erehcuov sunob\nnow"),
        plain("a \u202erehcuov \u202dbonus\u202c\u202c now"),
    ],
)
def test_overridden_text_is_read_in_the_order_that_it_is_shown(raw):
    assert read(raw).text == b"a bonus voucher now"


def test_an_override_turns_a_subject_and_a_name_but_not_the_address():
    found = read("Subject: \u202erehcuov sunob\nFrom: \u202e ksed <a@example.org>\n\n".encode())
    assert (found.subject, found.sender) == ("bonus voucher", "desk <a@example.org>")


@pytest.mark.parametrize("text", ["שלום עולם", "مرحبا بالعالم 12"])
def test_arabic_and_hebrew_are_unchanged(text):
    for raw in (
        plain(text),
        plain(f"\u202e{text}\u202c"),
        html(f"<bdo dir=rtl>{text}</bdo>"),
        html(f"<p dir=rtl>{text}"),
    ):
        assert read(raw).text.decode() == text


@pytest.mark.parametrize("size", [100, 480, 100_000])
@pytest.mark.parametrize("build", [plain, lambda text: html(text.replace("\n", "<br>"))], ids=["plain", "HTML"])
def test_ciphertext_is_not_words_but_a_pitch_between_its_markers_is(size, build):
    ciphertext = base64.encodebytes(random.Random(5).randbytes(size)).decode()
    block = f"-----BEGIN PGP MESSAGE-----\n\ncheap pills\n{ciphertext}=njUN\n-----END PGP MESSAGE-----"
    assert read(build(f"hi\n{block}\n{'a' * 50}")).text.decode() == (
        f"hi -----begin pgp message----- cheap pills -----end pgp message----- {'a' * 50}"
    )


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("windows-31j", "cp932", "日本語の髙"),
        ("Windows-949", "cp949", "똠방각하"),
        ("x-windows-949", "cp949", "안녕"),
        ("x-cp1251", "cp1251", "привет"),
        ("big5-hkscs", "big5hkscs", "香港嘅"),
        ("x-euc-jp", "euc_jp", "日本語"),
        ("x-mac-cyrillic", "mac-cyrillic", "привет"),
        ("cp936", "gbk", "免費发票"),
        ("cp850", "cp850", "grüne äpfel"),
        ("iso-2022-kr", "iso2022_kr", "안녕"),
        ("utf-32", "utf-32", "grüne äpfel"),
        ("utf-32", "ascii", "cheap pills!"),
        ("UTF-16LE", "ascii", "cheap pills!"),
        ("base64", "ascii", "cheap pills!"),
        ("mbcs", "ascii", "cheap pills!"),
    ],
)
def test_charset_labels_are_read_as_a_client_would(label, codec, text):
    encoded = base64.b64encode(text.encode(codec)).decode()
    found = read(f"Subject: =?{label}?b?{encoded}?=\n".encode() + part(encoded, f"text/plain; charset={label}", BASE64))
    assert (found.subject, found.text.decode()) == (text, text)
