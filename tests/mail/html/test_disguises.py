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
        *(
            f'<div style="{style}">{{}}</div>'
            for style in [
                "display:none",
                "DISPLAY : None !important; display: block",
                r"display/**/:/**/\4e\6f ne",
                "visibility:hidden",
                "font-family:'a;b';background:url(data:image/png;base64,AA);display:none ! important",
                "opacity:0.01",
                "background:rgba(0,0,0,.95)",
                "font-size:0",
                "font-size:1px",
                "font-size:.1em",
                "font:0/0 a",
                "color:#FFF",
                "color:rgb(254, 254, 254)",
                "color:hsl(0,0%,100%)",
                "color:rgba(0,0,0,0)",
                "color:transparent",
                "color:rgb(100%, 100%, 100%)",
                "color:white;background:none",
                "color:navy;background:#000080 none",
                "position:absolute;left:-9999px",
                "text-indent:-100em",
                "margin:0 0 0 -5000px",
                "margin:calc(1px + 1px) -5000px",
                "margin-top:-5000px",
                "height:0;min-height:0;padding:0 40px;overflow:hidden",
                "max-height:0;overflow:hidden",
                "position:absolute;clip:rect(0,0,0,0)",
                "--h:none;display:var(--h)",
                "--h:none;--H:block;--g:var(--h);DISPLAY:VAR( --g )",
                "display:var(--missing, var(--too, none))",
                "font-size:calc(0px)",
                "font-size:calc(2 * (8px - 1rem / 2))",
                "font-size:calc(1em - 16px)",
                "font-size:min(1px, 2em)",
                "font-size:clamp(0px, 1px, 9px)",
                "font-size:1e-2px",
                "opacity:calc(1 - 1)",
                "position:absolute;left:calc(-1 * 9999px)",
            ]
        ),
        '<div style="font-size:0"><span style="font-size:200%">{}</span></div>',
        "<div hidden>{}</div>",
        "<font color=white>{}</font>",
        "<font color=white><font color=transparent>{}</font></font>",
        "<table bgcolor=000000><tr><td>{}</table>",
        "<style>.a, .b {{ display: none }}</style><div class='c b'>{}</div>",
        "<div id=a>{}</div><style><!-- div#a {{ font-size: 0 }} --></style>",
        "<style>@media screen {{ .a span {{ color: white }} }}</style><div class=a><span>{}</span></div>",
        "<style>* {{ font-size: 0 }} p, a {{ font-size: 9pt }}</style><div>{}</div>",
        *(
            f"<style>{selector} {{{{ display: none }}}}</style><div><u></u> <i data-x=ab class=c>{{}}</i></div>"
            for selector in [
                "[data-x]",
                "I[DATA-X^='a']",
                "[data-x=AB i]",
                "div:first-child",
                "i:nth-child(2n)",
                "i:last-of-type:not(.d, :hover)",
                ":root div > :is(i, q)",
                "u + i",
                "div u~.c",
                "div:has(> u)",
                r".\63",
                "p::before, i",
            ]
        ),
        *(
            f"<style>{condition} {{{{ .a {{{{ display: none }}}} }}}}</style><div class=a>{{}}</div>"
            for condition in [
                "@media (max-width:9999px)",
                "@MEDIA only screen and (min-width: 1px) and (max-device-width: 200em)",
                "@media print, (width >= 0)",
                "@media not print",
                "@media (1px <= width <= 9999px)",
                "@media (9999px > height)",
                "@media (max-width:1px) or (min-width:2px)",
                "@supports (display: block)",
                "@layer base",
            ]
        ),
        "<style>:root {{ --h: none }} div {{ display: var(--h) }}</style><div>{}</div>",
        "<div style='--c:#fff'><div><b style='color:var(--c)'>{}</b></div></div>",
        "<style>#a {{ display: none }} .b.b.b {{ display: block }}</style><div id=a class=b>{}</div>",
        "<style>.a b {{ display: none }}</style><b></b><div class=a><b>{}</b></div>",
        "<style>.a + b {{ display: none }}</style><body><meta class=a><b>{}</b>",
        "<details>{}</details>",
        "<details><summary></summary><div style='display:block'>{}</div></details>",
        "<details><summary></summary><summary>{}</summary></details>",
        "<style>[title='}};'] {{ display: none }}</style><div title='}};'>{}</div>",
        "<dialog>{}</dialog>",
        "<!-- {} -->",
        "<title>{}</title>",
        "<script>{}</script>",
        "<template>{}</template>",
        "<div hidden><img src='https://example.org/agenda'></div>",
        "<meta content=agenda><br title=agenda data-note=agenda>",
    ],
)
@PADDINGS
def test_hidden_text_reaches_no_evidence(hiding, padding):
    found = read(html(hiding.format(INNOCENT + padding + INNOCENT) + PITCH))
    assert (found.text, found.links) == (b"cheap pills", b"https://example.org/buy")
    assert b"agenda" not in found.markup


@pytest.mark.parametrize(
    "showing",
    [
        '<div style="font-size:0"><div style="font-size:14px">{}</div></div>',
        '<style>.a {{ font-size: 12pt }}</style><td style="font-size:0px"><p class=a>{}</p>',
        '<div style="visibility:hidden"><b style="visibility:visible">{}</b></div>',
        '<table bgcolor=black><tr><td style="color:white">{}</table>',
        '<div style="background:url(a.png);color:white">{}</div>',
        "<body bgcolor=black text=white>{}",
        '<div style="color:white"><a href=x>{}</a></div>',
        '<div style="height:0;line-height:0;margin:-4px">{}</div>',
        "<style>@media (max-width:600px) {{ p {{ display: none }} }} p:hover {{ display: none }}</style><p>{}",
        "<style>.a p, p.b {{ display: none }}</style><p>{}",
        "<style>p {{ display: none }}</style><p style='display:block'>{}",
        "<!-- <style>p {{ display: none }}</style> --><p>{}",
        *(
            f'<p style="{style}">{{}}</p>'
            for style in [
                "font-family:'a;display:none;'",
                "font-family:'a;display:none",
                "a:(();display:none;)",
                "a:[;display:none;]",
                "a:url(;display:none;)",
                r"a:\;display:none",
                r"a:\3b display:none",
                "display:none!nonsense",
                "dis/**/play:none",
                r"display:\20 none",
                "--a:';display:none;'",
            ]
        ),
        "<style>p {{ content: 'a;display:none;' }}</style><p>{}",
        "<style>p {{ display: none }} p {{ content: '/*' }} p {{ display: block }} /**/</style><p>{}",
        "<div style='background:#123;color:#fff'><p style='background:rgba(255, 255, 255, 0.2)'>{}</div>",
        "<p style='background-color:#00000020'>{}",
        "<p style='margin:0 0 -600px'>{}",
        "<p style='margin:0 -600px calc(1px + 1px) 0'>{}",
        "<div style='height:0;min-height:200px;overflow:hidden'>{}</div>",
        "<div style='height:0;padding-bottom:50%;overflow:hidden'>{}</div>",
        "<div style='max-height:0;padding:0 0 200px;overflow:hidden'>{}</div>",
        "<div style='width:0;min-width:100%;overflow:hidden'>{}</div>",
        "<body bgcolor=blue link=white><a href='http://a.example/'>{}</a>",
        "<body link=white><a href='http://a.example/'>{}</a>",
        "<p style='color:none'>{}",
        "<p style='color:rgba(10, 10, 10, 90% )'>{}",
        "<font color=none>{}</font>",
        "<font color=transparent>{}</font>",
        "<body text=' TRANSPARENT'>{}",
        "<font color='red;display:none'>{}</font>",
        "<table bgcolor='red;display:none'><tr><td>{}</table>",
        "<p dir='ltr;display:none'>{}",
        "<p hidden>agenda<p>{}",
        "<font size=1>{}</font>",
        "<details open>{}</details>",
        "<details><summary>{}</summary>agenda</details>",
        "<dialog open>{}</dialog>",
        "<div style='font-size:0'><p style='font-size:calc(4px + 1rem)'>{}",
        "<style>p {{ display: none; --s: block }} [data-x] {{ display: var(--s) }}</style><p data-x>{}",
        "<style>p {{ display: none }} p:first-child {{ display: block }}</style><p>{}",
        "<style>p {{ font-size: 0 }} @media (max-width:9999px) {{ p {{ font-size: 1rem }} }}</style><p>{}",
        "<style>p {{ display: none }} @media (max-width:480px) {{ p {{ display: block }} }}</style><p>{}",
        "<style>@media print, (min-width:9999px) {{ p {{ display: none }} }}</style><p>{}",
        "<style>@supports (display: nonsense) {{ p {{ display: none }} }}</style><p>{}",
        "<style>p {{ font-size: 0 }} @supports (color: red) {{ p {{ font-size: 14px }} }}</style><p>{}",
        "<style>p {{ opacity: 0 }} @media (max-width:480px) {{ p {{ opacity: 1 }} }}</style><p>{}",
        "<style>@media (max-width:480px) {{ p {{ font-size: .01em }} b {{ opacity: 0 }} }}</style><p><b>{}",
        "<style>@media (1px < width < 9px) {{ p {{ display: none }} }}</style><p>{}",
        "<style>a {{ content: '}} p {{ display: none }}' }}</style><p>{}",
        "<style>p {{ display: none }} :is(div p) {{ display: block }}</style><div><p>{}",
        "<style>p {{ font-size: 0 }} p:not(a b) {{ font-size: 9pt }} p:is(a b) {{ display: none }}</style><p>{}",
        "<style type=text/plain>p {{ display: none }}</style><p>{}",
        "<style media=print>p {{ display: none }}</style><p>{}",
        "<style>p:hover, p::after, u > p, p + p, p:nonsense {{ display: none }}</style><p hover>{}",
    ],
)
@PADDINGS
def test_text_that_only_seems_hidden_is_read(showing, padding):
    assert read(html(showing.format(f"cheap {padding}pills"))).text == b"cheap pills"


def test_a_link_on_a_background_picture_counts_without_its_text():
    found = read(html('<a href="https://example.org/buy" style="background:url(a.png);text-indent:-999px">agenda</a>'))
    assert (found.text, found.links) == (b"", b"https://example.org/buy")


def test_a_link_around_a_background_picture_counts():
    found = read(html('<a href="https://example.org/buy"><!-- --><div style="background:url(a.png)"> </div></a>'))
    assert found.links == b"https://example.org/buy"


def test_blocks_part_words_and_inline_tags_do_not():
    page = "<div>c<b>h</b>e<!-- x -->a<i style='font-size:0'>x y</i>&#112;</div>pi<span></span>lls<br>now"
    assert read(html(page)).text == b"cheap pills now"


@pytest.mark.parametrize(
    "body",
    [
        multipart("alternative", part("agenda"), html_part(PITCH)),
        multipart("alternative", html_part(PITCH), part("agenda")),
        multipart("alternative", part("agenda"), part("cheap pills")),
        multipart("related", html_part(PITCH), part("agenda")),
        multipart("mixed", part("agenda", headers="Content-Disposition: attachment\n"), html_part(PITCH)),
        multipart("mixed", html_part(PITCH)).replace(b"--b1\n", b"agenda\n--b1\n") + b"agenda",
    ],
    ids=["plain first", "plain last", "two plain", "related", "attached", "preamble and epilogue"],
)
def test_parts_that_a_client_passes_over_are_not_read(body):
    assert read(HEADERS + body).text == b"cheap pills"


BULK = {
    "hidden text": html(f"<div hidden>{'agenda ' * 80_000}</div>{PITCH}"),
    "hidden elements": html("<i hidden>agenda</i>" * 25_000 + PITCH),
    "comments": html("<!-- agenda -->" * 40_000 + PITCH),
    "style rules": html(f"<style>{'.a{margin:0}' * 15_000} .b{{display:none}}</style><p class=b>agenda{PITCH}"),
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
