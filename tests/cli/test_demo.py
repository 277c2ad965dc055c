import io
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from tests.daemon_process import SPAMD
from tests.peers import missing

CHECKOUT = Path(__file__).parents[2]


def assert_demo_corrects_a_mistake(command, scratch, **environment):
    environment = os.environ | {"TMPDIR": str(scratch), "SPAMD_CONFIG": "absent.yaml"} | environment
    run = subprocess.run([*command, "demo"], cwd=scratch, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert re.findall(r"(\d+) \w+ learned", run.stdout) == ["40", "40"]
    assert re.findall(r"X-Spam-Status: (\w+)", run.stdout) == ["No", "Yes", "No", "Yes"]
    assert list(scratch.iterdir()) == []


def test_the_demo_corrects_a_mistake_and_leaves_nothing_behind(home):
    assert_demo_corrects_a_mistake(SPAMD, home)


def test_a_wheel_serves_the_demo_outside_the_checkout(home, tmp_path):
    if subprocess.run([sys.executable, "-c", "import hatchling"], capture_output=True).returncode:
        missing("hatchling is not installed")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    assert_demo_corrects_a_mistake(SPAMD, home, PYTHONPATH=str(tmp_path / "installed"))


def test_the_corpus_script_orders_both_kinds_of_archive_by_arrival(home):
    digest = "0" * 32
    archives = {
        "npm.tgz": {f"package/data/spam-2/00001.{digest}.txt": "11:00:00 +0000", "package/README.md": ""},
        "apache.tar.bz2": {f"easy_ham/00001.{digest}": "08:00:00 -0400", f"easy_ham_2/00001.{digest}": "10:00:00 GMT"},
    }
    for name, members in archives.items():
        with tarfile.open(home / name, "w:gz" if name.endswith("tgz") else "w:bz2") as archive:
            for path, time in members.items():
                raw = (
                    f"Received: by mx.example.org; Mon, 6 Jan 2025 {time}\nDate: 1 Jan 1999 00:00 GMT\n\nhi\n".encode()
                )
                member = tarfile.TarInfo(path)
                member.size = len(raw)
                archive.addfile(member, io.BytesIO(raw))
    script = [sys.executable, CHECKOUT / "corpora" / "fetch_spamassassin.py", *archives, "--output"]
    subprocess.run([*script, "corpus"], cwd=home, check=True)
    assert (home / "corpus" / "index").read_text().splitlines() == [
        f"ham easy-ham-2/00001.{digest}",
        f"spam spam-2/00001.{digest}",
        f"ham easy-ham-1/00001.{digest}",
    ]
    assert b"holds other files" in subprocess.run([*script, "."], cwd=home, capture_output=True).stderr
