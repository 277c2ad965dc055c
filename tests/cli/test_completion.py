"""Completion in a real bash."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.peers import require


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("do", ["doctor"]),
        ("setup p", ["postfix", "prometheus"]),
        ("setup postfix --hook ''", ["milter", "content-filter", "proxy"]),
        ("learn ham --js", ["--json"]),
        ("learn ham Mail", ["-o default"]),  # Which has bash complete file names.
    ],
)
def test_commands_options_choices_and_files_are_completed(typed, offered):
    script = f"""
        eval "$(_SPAMD_COMPLETE=bash_source spamd)"
        compopt() {{ echo "$@"; }}
        COMP_WORDS=(spamd {typed}) COMP_CWORD={len(typed.split())}
        _spamd_completion spamd
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    path = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    printed = subprocess.check_output([require("bash"), "-c", script], env=os.environ | path, text=True)
    assert printed.strip().splitlines() == offered
