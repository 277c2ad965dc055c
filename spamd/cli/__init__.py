"""The command line. `group.py` lists the commands."""

import gc
import os
import sys

_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


def main() -> None:
    # Before anything loads numpy: its threads only contend with the workers, and do not survive a fork.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.disable()  # Until the command is loaded. Imports make no garbage, and looking for it slows every hook.
    from spamd.cli.group import run

    sys.exit(run(sys.argv[1:]))
