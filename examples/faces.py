"""Is a picture a face? Decide from which of its pixels are edges, in the format of Berkeley's CS188 face data."""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spamd.bayes import Bernoulli
from spamd.bayes.measures import Confusion

HEIGHT, WIDTH = 70, 60


def load(path: Path) -> tuple[NDArray[np.bool_], list[int]]:
    """Read pictures of `#` and space from `path`, and a 0 or 1 for each from the labels beside it."""
    labels = Path(f"{path}labels").read_text("utf-8-sig").split()
    if not labels or not set(labels) <= {"0", "1"}:
        raise ValueError(f"{path}labels must hold a 0 or 1 on each line.")
    lines, needed = path.read_text("utf-8-sig").splitlines(), HEIGHT * len(labels)
    if len(lines) < needed or "".join(lines[needed:]).strip():
        raise ValueError(f"{path} has {len(lines):,} lines, but {len(labels):,} labels need {needed:,}.")
    rows = [line.rstrip().ljust(WIDTH) for line in lines[:needed]]  # Editors trim the spaces from line ends.
    for number, row in enumerate(rows, 1):
        if len(row) > WIDTH or row.strip("# "):
            raise ValueError(f"{path}, line {number}: expected at most {WIDTH} characters, each # or space.")
    return (np.array(list("".join(rows))) == "#").reshape(len(labels), -1), [int(label) for label in labels]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="holds facedatatrain, facedatatest and the labels of each")
folder = parser.parse_args().folder
try:
    training, (pictures, truth) = load(folder / "facedatatrain"), load(folder / "facedatatest")
except (OSError, ValueError) as error:
    parser.error(str(error))

model = Bernoulli(alpha=0.95).partial_fit(*training)
print(Confusion.of(truth, model.predict(pictures)).describe("other", "face"))
