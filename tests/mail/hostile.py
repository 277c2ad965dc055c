"""Bodies made to keep a reader busy. Each shows nothing, and is built at about the size asked for."""

import base64
import zlib

from tests.mail.messages import html_part, multipart, part, pdf, word_file


def times(unit, size):
    return unit * max(1, size // len(unit))


def numbered(template, size):
    return "".join(template.replace("N", f"{number:x}") for number in range(size // (len(template) + 3)))


def repeated(unit):
    return lambda size: times(unit, size)


ATTRIBUTES = numbered(" N", 26_000)
PAGES = {
    "void tags in svg": lambda size: "<svg>" + times("<col>", size // 2) + times("</x>", size // 2) + "</svg>",
    "void tags in math": lambda size: "<math>" + times("<input>", size // 2) + times("</x>", size // 2) + "</math>",
    "open blocks": repeated("<div>"),
    "open spans and stray end tags": repeated("<span>" * 700 + "</p></h1></li>" * 250),
    "tables in tables": repeated("<table><td>"),
    "misnested formatting": repeated("<b>" + "<div>" * 300 + "</b>" * 300),
    "copied formatting": repeated("<p>" + numbered("<b a=N>", 2000) + "<p> " * 400),
    "copied attributes": repeated(f"<p><b{ATTRIBUTES[:5000]}>" + "<p> " * 480 + "</b>"),
    "many attributes": repeated(f"<p{ATTRIBUTES}>"),
    "one endless tag": lambda size: f"<p{numbered(' N', size)}>",
    "attributes that hold brackets": lambda size: "<p" + numbered(' N="><"', size) + ">",
    "distinct names": lambda size: numbered("<aN bN cN></aN>", size),
    "attributes for the body": lambda size: numbered("<body aN><html bN>", size),
    "options": lambda size: "<select>" + times("<option selected>", size) + "</select>",
    "templates": lambda size: times("<template>", size // 2) + times("</template>", size * 11 // 20 + 11),
    "copied text": lambda size: "<table>" + times("\u200b" * 56 + "<tr a=b>", size) + "</table>",
    "a long comment": lambda size: "<!--" + times("-", size) + "-->",
    "a long script": lambda size: "<script>" + times("</", size) + "</script>",
    "a long picture": lambda size: "<p data-x='" + times("QUJD", size) + "'>",
    "entities": repeated("&nbsp;&zwnj;"),
    "overrides": repeated("\u202e\u2066\u202c"),
    "distinct styles": lambda size: numbered("<i style='color:#N;margin:-Npx;font:calc(N*1em) a'> </i>", size),
    "long rules": lambda size: "<style>*{" + times("display:a;", size) + "}</style>",
    "hidden blocks": repeated("<div style='display:none'><span hidden>" * 700 + "</div>" * 700),
    "open links": repeated("<a href=#>" * 2000 + "</a>"),
    "conditional comments": repeated("<!--[if mso]><p>-<!--[if a]>-->"),
}

BASE64 = "Content-Transfer-Encoding: base64\n"
QUOTED = "Content-Transfer-Encoding: quoted-printable\n"
PARTS = {
    "blank text": lambda size: part(times(" \n", size)),
    "invisible text": lambda size: part(times("\u200b\u0301 ", size // 2)),
    "padded base64": lambda size: part(times("IA=", size), headers=BASE64),
    "soft breaks": lambda size: part(times("= \n", size), headers=QUOTED),
    "empty parts": lambda size: times(part("") + b"\n--b1\n", size),
    "empty pages": lambda size: times(html_part("<b>") + b"\n--b1\n", size),
    "pictures": lambda size: times(part("x", "image/gif") + b"\n--b1\n", size),
    "near boundaries": lambda size: part(times("\n--b1x", size), "image/gif"),
    "parts with many headers": lambda size: times(b"a:\n" * 3000 + b"\n\n--b1\n", size),
    "costly pages": lambda size: times(html_part(f"<p{ATTRIBUTES}>") + b"\n--b1\n", size),
}


def document(build):
    return lambda size: part(base64.encodebytes(build(size)), "application/pdf", BASE64)


def bomb(unit, size):
    return zlib.compress(times(unit, min(100 * size, 50_000_000)))


def cross_references(stream):
    start = b"%%PDF-1.5\n1 0 obj\n<</Type/XRef/W[1 1 1]/Size 83000%b/Length %d>>stream\n" % (FLATE, len(stream))
    return start + stream + b"\nendstream\nendobj\nstartxref\n9\n%%EOF\n"


FLATE = b"/Filter/FlateDecode"
PARTS |= {
    "a calendar of blank lines": lambda size: part(times("\n", size), "text/calendar"),
    "a calendar of empty events": lambda size: part(times("\nSUMMARY: \nBEGIN:VALARM", size), "text/calendar"),
    "a calendar of pages": lambda size: part(numbered("\nDESCRIPTION:<p N>", size), "text/calendar"),
    "broken UTF-16": lambda size: part(b"\xff\xfe" + times(b"<\0p\0 \0" + b"\0\xd8" * 500, size), "image/svg+xml"),
    "many files": lambda size: times(part("<p>", "application/x; name=a.html") + b"\n--b1\n", size),
    "a PDF of blanks": document(lambda size: b"%PDF-1.4\n" + times(b" ", size) + b"\nstartxref\n1\n%%EOF"),
    "a PDF of loose objects": document(
        lambda size: b"%PDF-1.4\n" + times(b"1 0 obj ", size) + b"\nstartxref\n1\n%%EOF"
    ),
    "a PDF of digits": document(lambda size: b"%PDF-1.4\n" + times(b" 1111111", size) + b"\nstartxref\n1\n%%EOF"),
    "a PDF with no end": document(lambda size: b"%PDF-1.4\n" + times(b"x", size)),
    "a PDF that inflates": document(lambda size: pdf(bomb(b"q Q ", size), filters=FLATE)),
    "a PDF of operators": document(lambda size: pdf(bomb(b"q Q BT ET ", 2500), filters=FLATE)),
    "a PDF of brackets": document(lambda size: pdf(times(b"[", size))),
    "a PDF that predicts": document(
        lambda size: pdf(bomb(b"\4", 2500), filters=FLATE + b"/DecodeParms<</Predictor 12/Columns 1900>>")
    ),
    "a PDF of character maps": document(
        lambda size: pdf(bomb(b"beginbfrange\n<00> <ffff> <00>\nendbfrange\n", 50), b"", FLATE, b"/ToUnicode 4 0 R")
    ),
    "a PDF of cross-references": document(lambda size: cross_references(bomb(b"\1\1\1", 2500))),
    "a Word file of empty paragraphs": document(lambda size: word_file(times("<p>", 10 * size))),
    "messages in messages": lambda size: times(b"Content-Type: x/y; name=a.eml\n\n" * 5 + b"\n--b1\n", size),
    "many PDFs": lambda size: times(document(lambda _: pdf(b"q Q " * 9000))(0) + b"\n--b1\n", size),
}


def nested(depth, inner):
    for level in range(depth):
        inner = multipart("mixed", inner, boundary=f"n{level}x")
    return inner
