"""Fuzz one property with atheris: python -m tests.fuzz smtp_data -max_total_time=120

Other arguments go to libFuzzer. A failing input is saved as crash-HASH; give that file as an argument to replay it.
"""

import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["spamd"]):
    from tests.fuzz.properties import SEEDS, SYNTAX, WORDS


def main(name="", *options):
    properties = {check.__name__: check for check in SEEDS}
    if name not in properties:
        sys.exit(f"Name one of: {', '.join(properties)}.")
    folder = Path(tempfile.gettempdir(), f"spamd-fuzz-{os.getuid()}", name)  # Kept, so that runs build on each other.
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[properties[name]]):
        (folder / f"seed{number}").write_bytes(seed)
    words = folder.with_name("words")
    dictionary = WORDS + SYNTAX.get(properties[name], [])
    words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in dictionary))
    corpus = [] if any(map(os.path.isfile, options)) else [str(folder)]
    atheris.Setup([name, f"-dict={words}", "-timeout=5", *options, *corpus], properties[name])
    atheris.Fuzz()


main(*sys.argv[1:])
