"""Search for the messages that hold a worker longest: python -m benchmarks.stalls headers|html [SECONDS] [SEED]"""

import heapq
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.fuzz.whole_scan import hostile_message, whole_scan

SIZES = (15_000, 60_000, 250_000, 1_000_000, 3_000_000)


def main(where="headers", seconds="60", seed="1"):
    dice, slowest, tried = random.Random(seed), [], 0
    folder = Path(tempfile.mkdtemp(prefix="spamd-stalls-"))
    whole_scan(b"")
    deadline = time.process_time() + float(seconds)
    while (began := time.process_time()) < deadline:
        raw = hostile_message(dice, dice.choice(SIZES), in_html=where == "html")
        try:
            whole_scan(raw)
        except Exception as error:
            (folder / f"failed-{tried}").write_bytes(raw)
            print(f"{folder}/failed-{tried}: {error!r}"[:200])
        slowest = heapq.nlargest(5, [*slowest, (time.process_time() - began, raw)])
        tried += 1
    print(f"The slowest of {tried:,} messages, in CPU time:")
    for place, (spent, raw) in enumerate(slowest, 1):
        (folder / str(place)).write_bytes(raw)
        print(f"{spent * 1000:6.0f} ms {len(raw):10,} bytes  {folder}/{place}")


if __name__ == "__main__":
    main(*sys.argv[1:])
