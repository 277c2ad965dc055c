"""Build made-up messages, and do to them what delivery does."""

import io
import re
import zipfile

TAG = "[SPAM]"
HEADERS = (
    b"From: Prize Desk <prizes@example.org>\n"
    b"To: sales@example.org\n"
    b"Subject: Claim your prize\n"
    b"Date: Mon, 4 Jan 2027 10:00:00 +0000\n"
    b"Message-ID: <1@example.org>\n"
)


def part(body, content_type="text/plain; charset=utf-8", headers=""):
    return f"Content-Type: {content_type}\n{headers}\n".encode() + (body.encode() if isinstance(body, str) else body)


def html_part(body):
    return part(body, "text/html; charset=utf-8")


def multipart(subtype, *parts, boundary="b1"):
    line = f"--{boundary}".encode()
    body = b"".join(line + b"\n" + one + b"\n" for one in parts) + line + b"--\n"
    return part(body, f'multipart/{subtype}; boundary="{boundary}"')


def plain(body):
    return HEADERS + part(body)


def html(body):
    return HEADERS + html_part(body)


def pdf(drawing, link=b"", filters=b"", font=b""):
    """One page, with a link over it if one is given."""
    annotations = b"/Annots[<</Subtype/Link/Rect[0 0 99 99]/A<</S/URI/URI(%b)>>>>]" % link if link else b""
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R%b" % annotations
        + b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica%b>>>>>>>>" % font,
        b"<</Length %d%b>>stream\n%b\nendstream" % (len(drawing), filters, drawing),
    ]
    file, table = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    return file + table + b"trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(file)


def word_file(document):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", document)
        archive.writestr("word/_rels/document.xml.rels", '<Relationship Target="https://example.org/buy"/>')
    return file.getvalue()


def split_like_postfix(raw):
    lines = []
    for line in raw.split(b"\n"):
        while len(line) > 998:
            lines.append(line[:998])
            line = b" " + line[998:]
        lines.append(line)
    return b"\n".join(lines)


# In the order in which they could happen.
DELIVERY_STEPS = {
    "subject tag": lambda raw: raw.replace(b"Subject: ", f"Subject: {TAG} ".encode(), 1),
    "filters": lambda raw: b"X-Spam-Status: Yes,\n\tscore=9\nX-Virus-Scanned: clean\nAuthentication-Results: a\n" + raw,
    "long lines": split_like_postfix,
    "delivery": lambda raw: b"Return-Path: <a@example.org>\nDelivered-To: sales@example.org\n" + raw,
    "mail client": lambda raw: raw.replace(b"\n\n", b"\nStatus: RO\nX-UID: 7\nX-Keywords: Junk\nLines: 2\n\n", 1),
    "mbox quoting": lambda raw: re.sub(rb"\n(>*From )", rb"\n>\1", raw) + b"\n",
    "Exim": lambda raw: b"From MAILER-DAEMON Mon Jan  4 10:00:00 2027\nX-Envelope-To: sales@example.org\n" + raw,
    "blank lines": lambda raw: b"\n\n" + raw + b"\n\n",
    "CRLF": lambda raw: raw.replace(b"\n", b"\r\n"),
    "byte-order mark": lambda raw: b"\xef\xbb\xbf" + raw,
}
