"""`spamd setup prometheus`."""

import json
import re
import subprocess
import sys
import textwrap
import zipfile

from tests.daemon_process import Daemon
from tests.host.setup_output import apply, steps
from tests.peers import require
from tests.peers.prometheus import ALERTS, CONFIG

DASHBOARD = CONFIG / "grafana/spamd.json"


def test_prometheus_accepts_what_it_prints(home):
    daemon, folder = Daemon(home), home / "prometheus"
    apply(daemon, "prometheus", folder)
    assert (folder / "spamd-alerts.yml").read_text() == ALERTS.read_text()
    assert json.loads((folder / "spamd-dashboard.json").read_text()) == json.loads(DASHBOARD.read_text())
    [note] = [step["note"] for step in steps(daemon, "prometheus", "--directory", folder) if step["by_hand"]]
    assert f"127.0.0.1:{daemon.ports['http']}" in note
    (folder / "prometheus.yml").write_text(textwrap.dedent(note.partition("\n")[2]))
    checked = subprocess.check_output([require("promtool"), "check", "config", folder / "prometheus.yml"], text=True)
    assert re.search(r"SUCCESS: [1-9]\d* rules found", checked)
    assert "BY HAND" not in apply(daemon, "prometheus", folder)


def test_the_wheel_carries_the_rules_and_the_dashboard(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=CONFIG.parent, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        carried = [wheel.read(f"spamd/host/setup/templates/spamd-{name}") for name in ("alerts.yml", "dashboard.json")]
    assert carried == [ALERTS.read_bytes(), DASHBOARD.read_bytes()]
