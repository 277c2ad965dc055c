"""CPU time to read the costliest bodies that we know how to make, with a pitch after the padding and amid it.

    python -m benchmarks.hostile [BYTES_OF_PADDING...]

A star marks a message whose pitch was not read. Exits 1 if any message takes half a second.
"""

import sys
import time

from spamd.mail.reading import read
from tests.mail.hostile import PAGES, PARTS
from tests.mail.messages import HEADERS, html, html_part, multipart

PITCH = "<p>cheap pills</p>"
TARGET_SECONDS = 0.5


def messages(kind: str, size: int) -> list[bytes]:
    if kind in PAGES:
        padding = PAGES[kind](size)
        return [html(padding + PITCH + after) for after in ("", padding)]
    parts = PARTS[kind](size)
    return [HEADERS + multipart("mixed", parts, html_part(PITCH), *after) for after in ([], [parts])]


def main() -> int:
    sizes = [int(size) for size in sys.argv[1:]] or [23_000, 400_000, 4_000_000]
    print(f"{'milliseconds':34}" + "".join(f"{size:>13,} " for size in sizes))
    worst = 0.0
    for kind in [*PAGES, *PARTS]:
        cells = ""
        for raw in (raw for size in sizes for raw in messages(kind, size)):
            began = time.process_time()
            text = read(raw).text
            seconds = time.process_time() - began
            worst = max(worst, seconds)
            cells += f"{seconds * 1000:6.0f}{' ' if b'cheap pills' in text else '*'}"
        print(f"{kind:34}{cells}", flush=True)
    return int(worst >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
