import base64

import pytest

from spamd.mail.identity import Identity, identify
from spamd.mail.reading import read
from spamd.mail.text.charsets import CHECKSUM_CODECS
from tests.mail.messages import HEADERS, html, html_part, multipart, part, plain

BASE64 = "Content-Transfer-Encoding: base64\n"


def offer(*, recipient="sales@example.org", boundary="b1", link="https://example.org/a", attached=b"%PDF-1"):
    page = f"Dear {recipient}, {'you have won. ' * 500}<a href='{link}?to={recipient.replace('@', '%40')}'>Claim</a>"
    return HEADERS.replace(b"sales@example.org", recipient.encode()) + multipart(
        "mixed",
        part(base64.encodebytes(page.encode()), "text/html", BASE64),
        part(base64.encodebytes(attached), "application/pdf; name=a.pdf", BASE64),
        boundary=boundary,
    )


def test_stored_values_never_change():
    assert identify(offer()) == Identity(bytes.fromhex("ec8a9103ee27ddacca6aebe49d2c94dd"), 2287409874459707632)
    assert read(offer()).heading == 1070254863


def test_the_next_copy_is_another_message_with_the_same_fingerprint():
    copy = b"Received: from elsewhere\n" + offer(recipient="support@example.org", boundary="other")
    copy = copy.replace(b"<1@", b"<2@").replace(b"4 Jan", b"5 Jan")
    assert identify(copy).message != identify(offer()).message
    assert identify(copy).fingerprint == identify(offer()).fingerprint
    assert read(copy).heading == read(offer()).heading


def test_a_new_message_id_alone_makes_another_message():
    assert identify(offer().replace(b"<1@", b"<2@")).message != identify(offer()).message


@pytest.mark.parametrize(
    "changed",
    [
        offer().replace(b"prizes@", b"prize@"),
        offer().replace(b"prizes@", "рrizes@".encode()),
        offer().replace(b"your prize", b"your car"),
        b"Reply-To: desk@example.org\n" + offer(),
        offer(link="https://example.org/b"),
        offer(attached=b"%PDF-2"),
        offer().replace(b"a.pdf", b"a.exe"),
    ],
    ids=["sender", "look-alike sender", "subject", "Reply-To", "link", "attachment", "file name"],
)
def test_a_changed_message_shares_nothing_despite_its_message_id(changed):
    assert identify(changed).message != identify(offer()).message
    assert identify(changed).fingerprint != identify(offer()).fingerprint


@pytest.mark.parametrize(
    "build",
    [
        lambda last: plain("filler\n" * 500_000 + last),
        lambda last: HEADERS + multipart("mixed", *[part("filler")] * 21_000, part(last)),
        lambda last: HEADERS + multipart("alternative", part(last), html_part("filler " * 20)),
    ],
    ids=["long text", "many parts", "unused part"],
)
def test_a_change_beyond_what_is_read_still_counts(build):
    one, other = identify(build("https://example.org/a")), identify(build("https://example.org/b"))
    assert one.message != other.message
    assert one.fingerprint != other.fingerprint


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        HEADERS,
        plain("Thanks!"),
        html("<html><head><style>p { margin: 0; padding: 0 }</style></head><p>&nbsp;Ok</p>"),
    ],
)
def test_near_empty_messages_have_no_fingerprint(raw):
    assert identify(raw).fingerprint == 0


@pytest.mark.parametrize(
    "raw", [html("<img src='cid:a'>"), plain("https://example.org/a"), HEADERS + part("x", "image/gif")]
)
def test_a_lone_link_or_picture_has_a_fingerprint(raw):
    assert 0 < identify(raw).fingerprint < 2**63


@pytest.mark.parametrize(
    ("label", "codec", "text", "stored"),
    [
        ("windows-31j", "cp932", "日本語", ("3d0f04dd97296d86", 5756635465458505770, 3810033588)),
        ("windows-949", "cp949", "안녕", ("6ce0985217afd825", 6302079517506578021, 3345637892)),
        ("x-cp1251", "cp1251", "привет", ("7b8e2047226e0c79", 3883589323242610787, 2894786407)),
        ("big5-hkscs", "big5hkscs", "香港嘅", ("ed68aa391e3b79d0", 5655431770032787971, 1770173770)),
        ("iso-8859-9", "cp1254", "5 € için", ("aaeec5181e4db684", 4658677658413287438, 1832275999)),
        ("utf-32", "ascii", "cheap pills!", ("78650cc7ec405bd6", 3497526554638931562, 2353711004)),
        ("utf-8", "utf-8", "\u202erehcuov sunob", ("8a267a154f7707ba", 34902516085470741, 3418350456)),
    ],
)
def test_charsets_that_release_0_1_0_misread_keep_the_values_that_it_stored(label, codec, text, stored):
    word = f"=?{label}?b?{base64.b64encode(text.encode(codec)).decode()}?="
    name = "".join(f"%{byte:02x}" for byte in text.encode(codec))
    files = part("x", f'image/gif; name="{word}"'), part("x", f"image/gif; name*={label}''{name}")
    raw = f"From: {word} <a@example.org>\nSubject: {word}\n".encode() + multipart("mixed", *files)
    identity = identify(raw)
    assert (identity.message.hex()[:16], identity.fingerprint, read(raw).heading) == stored


def test_checksums_know_the_same_charsets_on_every_python():
    assert len(CHECKSUM_CODECS) == 196
