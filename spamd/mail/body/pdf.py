"""The links in a PDF, and the text at the start of its first page.

pypdf is pure Python, so no file can crash the worker. It has no time limit, so each of its steps is kept small, and
the clock is read whenever it goes back to the file or draws something.
"""

import io
import logging
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

from spamd.mail.body.page import Page
from spamd.mail.stopwatch import Stopwatch

MAX_SECONDS = 0.1
_STREAM_BYTES = 1 << 18
_REPAIRED_BYTES = 1 << 20  # Repairing a damaged file is one step, which goes through all of it.
_DRAWING_BYTES = 6000
_LINKED_PAGES = 20
_STREAMS = ("zlib", "brotli", "lzw", "run_length", "ascii85", "array_based_stream")
_LIMITS = {f"{kind}_maximum_output_length": _STREAM_BYTES for kind in _STREAMS} | {
    "zlib_maximum_recovery_input_length": _STREAM_BYTES // 4,
    "stream_filters_maximum_length": 2,
    "stream_parsing_work_maximum_count": 10_000,
    "page_tree_maximum_entries": 2000,
    "xform_maximum_invocations_per_extraction": 20,
    "jbig2dec_binary": None,
}


class _OutOfTime(BaseException):
    """Not an Exception, which pypdf would take for damage and read on."""


class _TimedFile(io.BytesIO):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._stopwatch = Stopwatch()
        self._is_repairable = len(content) <= _REPAIRED_BYTES

    def check(self, *_: object) -> None:
        if self._stopwatch.is_up(MAX_SECONDS):
            raise _OutOfTime

    def read(self, size: int | None = -1) -> bytes:
        self.check()
        if (size is None or size < 0) and not self._is_repairable:
            raise _OutOfTime
        return super().read(size)


def add_pdf(page: Page, content: bytes) -> None:
    pypdf = library()
    file, texts = _TimedFile(content), []
    # It raises all kinds of error on damage. What was found until then stands.
    with suppress(Exception, _OutOfTime), pypdf.apply_configuration(**_LIMITS):
        sheets = pypdf.PdfReader(file).pages
        for annotation in (each for sheet in sheets[:_LINKED_PAGES] for each in sheet.annotations or ()):
            file.check()
            with suppress(Exception):
                target = annotation.get_object()["/A"]["/URI"]
                page.links[target.decode(errors="replace") if isinstance(target, bytes) else str(target)] = None
        _shortened(sheets[0]).extract_text(
            visitor_operand_before=file.check, visitor_text=lambda text, *_: texts.append(text)
        )
    page.add_text("".join(texts))


def _shortened(sheet: Any) -> Any:
    """pypdf parses all of a page's drawing before it gives any text, which would take ten times as long."""
    generic = library().generic
    drawing = sheet.get_contents().get_data()
    if len(drawing) > _DRAWING_BYTES:
        drawing = drawing[max(0, drawing.find(b"BT")) :][:_DRAWING_BYTES]
        sheet[generic.NameObject("/Contents")] = shorter = generic.DecodedStreamObject()
        shorter.set_data(drawing[: max(map(drawing.rfind, (b"Tj", b"TJ"))) + 2] + b" ET")
    return sheet


@cache
def library() -> ModuleType:
    """It takes 10 MB and a tenth of a second, which commands are spared. The daemon calls this as it starts."""
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    return pypdf
