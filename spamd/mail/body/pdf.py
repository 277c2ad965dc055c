"""The links in a PDF, and the text at the start of its first page.

pypdf is pure Python, so no file can crash the worker, and it can be stopped at any line.
"""

import io
import logging
from contextlib import suppress
from functools import cache, partial
from types import ModuleType
from typing import Any

from spamd.mail.body.interrupting import run_for
from spamd.mail.body.page import Page

MAX_SECONDS = 0.12
_DRAWING_BYTES = 6000
_LINKED_PAGES = 20
# No one line may do much, nor start a program.
_LIMITS = {
    **{f"{kind}_maximum_output_length": 1 << 20 for kind in ("zlib", "brotli", "lzw", "run_length", "ascii85")},
    "jbig2dec_binary": None,
}


def add_pdf(page: Page, content: bytes) -> None:
    pypdf = library()
    texts: list[str] = []
    # It raises all kinds of error on damage. What was found until then stands.
    with suppress(Exception), pypdf.apply_configuration(**_LIMITS):
        run_for(MAX_SECONDS, partial(_read, content, page.links, texts))
    page.add_text("".join(texts))


def _read(content: bytes, links: dict[str, None], texts: list[str]) -> None:
    leaves = library().PdfReader(io.BytesIO(content)).pages
    for leaf in leaves[:_LINKED_PAGES]:
        for annotation in leaf.annotations or ():
            with suppress(Exception):
                target = annotation.get_object()["/A"]["/URI"]
                links[target.decode(errors="replace") if isinstance(target, bytes) else str(target)] = None
    _shortened(leaves[0]).extract_text(visitor_text=lambda text, *_: texts.append(text))


def _shortened(leaf: Any) -> Any:
    """pypdf parses all of a page's drawing before it gives any text, which would take ten times as long."""
    generic = library().generic
    drawing = leaf.get_contents().get_data()
    start = max(0, drawing.find(b"BT"))
    end = drawing.rfind(b"ET", start, start + _DRAWING_BYTES)
    if len(drawing) > _DRAWING_BYTES and end > 0:
        leaf[generic.NameObject("/Contents")] = shorter = generic.DecodedStreamObject()
        shorter.set_data(drawing[start : end + 2])
    return leaf


@cache
def library() -> ModuleType:
    """It takes 10 MB and a tenth of a second, which commands are spared. The daemon calls this as it starts."""
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    return pypdf
