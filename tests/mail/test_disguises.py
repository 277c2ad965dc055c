import unicodedata

import pytest

from spamd.mail.reading import read
from tests.mail.messages import HEADERS, html, html_part, multipart, part, plain

INNOCENT = 'agenda <a href="https://example.org/agenda"></a>minutes'
PITCH = '<p>cheap <a href="https://example.org/buy">pills</a></p>'
PADDINGS = pytest.mark.parametrize(
    "padding", ["", " " * 90_000, "<wbr>" * 3000], ids=["short page", "long page", "many tags"]
)


@pytest.mark.parametrize(
    "disguised",
    [
        "ch\u200beap pi\u00adl\u2060l\ufeffs",
        "c\u0336h\u0336e\u0336a\u0336p\u0336 p\U000e0041ill\ufe0fs",
        "ch\x00eap\u00a0\u2800\u3000pi\x7flls",
        "сhеар ріllѕ",
        "СНЕАР ΡΙLLS",
        "chεαp pιlls",
        "ｃｈｅａｐ ＰＩＬＬＳ",
        "𝐜𝐡𝐞𝐚𝐩 𝓅𝒾𝓁𝓁𝓈",
        "ᴄʜᴇᴀᴘ 🅿🅸🅻🅻🆂",
        "ⓒⓗⓔⓐⓟ pılls",
    ],
)
def test_disguised_letters_read_as_plain_ones(disguised):
    found = read(f"Subject: {disguised}\n\n{disguised}".encode())
    assert (found.title, found.text) == (b"cheap pills\n", b"cheap pills")


@pytest.mark.parametrize(
    "text",
    [
        "Сор и роса у моста, а Windows нет",
        "Ура",
        "Καλημέρα, το email και ο καφές",
        "会议记录 会議の議事録です",
        "Grüne Straße",
    ],
)
def test_real_text_in_other_scripts_keeps_its_letters(text):
    assert read(plain(text)).text.decode() == text.casefold()


def test_each_mixed_word_returns_to_its_own_script():
    assert read(plain("Cкидкa на сhеар pills")).text.decode() == "скидка на cheap pills"


@pytest.mark.parametrize(
    "hiding",
    [
        '<div style="display:none">{}</div>',
        '<p style="color:red; DISPLAY: None !important">{}</p>',
        '<style>p {{ display: block; color: red !important }}</style><div style="display:none"><p>{}</div>',
        "<!-- {} -->",
        "<title>{}</title>",
        "<script>{}</script>",
        "<meta content=agenda><br title=agenda data-note=agenda>",
        "<!--[if mso]><xml><o:PixelsPerInch>96</o:PixelsPerInch></xml><![endif]-->",
    ],
)
def test_text_that_no_client_shows_reaches_no_evidence(hiding):
    found = read(html(hiding.format(INNOCENT) + PITCH))
    assert (found.text, found.links) == (b"cheap pills", b"https://example.org/buy")
    assert b"agenda" not in found.markup


@pytest.mark.parametrize(
    "junk",
    [
        "<span style='display:none'>junk</span>",
        "<i style='font-size:0'>junk</i>",
        "<font style='font-size: 0px'>junk</font>",
        "<b style='visibility:hidden'>junk</b>",
        "<span hidden><b>junk</b></span>",
        "<img alt=junk>",
    ],
)
def test_junk_hidden_inside_a_word_is_read_after_the_text(junk):
    assert read(html(f"<p>che{junk}ap pills")).text == b"cheap pills junk"


@pytest.mark.parametrize(
    "showing",
    [
        '<div style="font-size:0"><div style="font-size:14px">{}</div></div>',
        '<div style="visibility:hidden"><b style="visibility:visible">{}</b></div>',
        '<table><tr><td style="height:1px;overflow:hidden">{}</table>',
        '<table style="display:none">{}</table>',
        '<div style="display:none"><table><tr><td>{}</table></div>',
        "<style>@media (max-width:480px) {{ p {{ display: block !important }} }}</style><p style='display:none'>{}",
        "<style>p {{ all: revert !important }}</style><p style='display:none'>{}",
        "<link rel=stylesheet href=a.css><p style='display:none'>{}",
        "<style>p {{ display: block }}</style><p hidden>{}",
        "<p style='display:none;display:block'>{}",
        "<p style='display:none!nonsense'>{}",
        "<p style='a:(;display:none;)'>{}",
        """<p style="font-family:'a;display:none;'">{}""",
        "<p><b></p><span style='display:none'></b>{}",
        "<body style='display:none'>{}",
        "<!--[if mso]><p>{}</p><![endif]-->",
        "<!--[if !mso]><!--><p>{}</p><!--<![endif]-->",
        "<template>{}</template>",
        "<frameset></frameset>{}",
        "<iframe><p>{}</iframe>",
        "<noscript>{}</noscript>",
        "<video>{}</video>",
        "<details>{}</details>",
        "<svg><style><b></b>{}",
        "<!--[if !mso]><!--><div style='display:none'><!--<![endif]-->{}</div>",
    ],
)
@PADDINGS
def test_text_that_some_client_may_show_is_read(showing, padding):
    assert read(html(showing.format(f"cheap {padding}pills"))).text == b"cheap pills"


@pytest.mark.parametrize(
    "label",
    [
        '<input type=submit value="cheap pills"><input type=hidden value=agenda>',
        '<input placeholder="cheap pills">',
        '<input type=image alt="cheap pills">',
        "<svg><text><![CDATA[cheap pills]]></text></svg>",
    ],
)
@PADDINGS
def test_what_a_field_or_a_drawing_shows_is_read(label, padding):
    assert read(html(padding + label)).text.removesuffix(b"]]>") == b"cheap pills"


@pytest.mark.parametrize(
    "label",
    [
        '<select><option label="cheap pills" value=agenda></select>',
        '<textarea placeholder="cheap pills"></textarea>',
        """<style>p:before { CONTENT: "cheap" } p:after { content:'pills'; justify-content: center }</style><p>""",
    ],
)
def test_what_a_menu_or_a_style_sheet_shows_is_read(label):
    assert read(html(label)).text == b"cheap pills"


@PADDINGS
def test_a_picture_is_read_by_its_link_and_its_alt_text(padding):
    found = read(html(f'{padding}<a href="https://example.org/buy"><img src="cid:a" alt="Cheap pills"></a>'))
    assert (found.text, found.links) == (b"cheap pills", b"https://example.org/buy\ncid:a")


def test_a_link_that_may_be_hidden_comes_last():
    found = read(html('<p hidden><a href="https://example.org/agenda">agenda</a></p>' + PITCH))
    assert found.links == b"https://example.org/buy\nhttps://example.org/agenda"


@PADDINGS
def test_blocks_part_words_and_inline_tags_do_not(padding):
    page = f"{padding}<div>c<b>h</b>e<!-- x -->a&#112;</div>pi<span></span>lls<br>1 < 2<style>p {{ top: 0 }}</style>"
    assert read(html(page)).text == b"cheap pills 1 < 2"


@pytest.mark.parametrize(
    "body",
    [
        multipart("alternative", part("agenda"), html_part(PITCH)),
        multipart("alternative", html_part(PITCH), part("agenda")),
        multipart("alternative", part("agenda"), part("cheap pills")),
        multipart("related", html_part(PITCH), part("agenda")),
        multipart("mixed", html_part(PITCH)).replace(b"--b1\n", b"agenda\n--b1\n") + b"agenda",
    ],
    ids=["plain first", "plain last", "two plain", "related", "preamble and epilogue"],
)
def test_parts_that_a_client_passes_over_are_not_read(body):
    assert read(HEADERS + body).text == b"cheap pills"


BULK = {
    "comments": html("<!-- agenda -->" * 40_000 + PITCH),
    "style rules": html(f"<style>{'.a{margin:0}' * 15_000}</style>{PITCH}"),
    "empty tags": html("<b></b><div></div><br>" * 25_000 + PITCH),
    "open tags": html("<div>" * 100_000 + PITCH),
    "spaces in HTML": html("<p>&nbsp;&zwnj;</p>" * 25_000 + PITCH),
    "white space": plain(" \n" * 300_000 + "cheap pills"),
    "invisible characters": plain("cheap" + "\u200b " * 150_000 + "pills"),
    "junk headers": b"".join(b"X-Note-%d: agenda\n" % n for n in range(25_000)) + plain("cheap pills"),
    "junk parts": HEADERS + multipart("mixed", *[part(""), part("x", "image/gif")] * 6000, part("cheap pills")),
    "an unused part": HEADERS + multipart("alternative", part("agenda " * 500_000), html_part(PITCH)),
}


@pytest.mark.parametrize("bulk", BULK)
def test_bulk_does_not_push_the_real_text_out(bulk):
    found = read(BULK[bulk])
    assert (found.subject, found.text) == ("Claim your prize", b"cheap pills")
    assert b"message-id: <1@example.org>" in found.headers


def test_decomposed_letters_read_like_composed_ones():
    text = "crème brûlée, новый, がぎ, 한국어"
    assert read(b"Subject: x\n\n" + unicodedata.normalize("NFD", text).encode()).text == text.encode()
