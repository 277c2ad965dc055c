import gzip
import json
import os
import pty
import re
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from email.utils import formatdate

import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from spamd.cli.commands.evaluate import evaluate_command
from spamd.errors import BadInput, ConfigError
from spamd.evaluation.labelled_mail import arrival_time, indexed_mail, sorted_mail
from spamd.evaluation.replay import replay, report
from spamd.settings.schema import Settings
from tests.daemon_process import SPAMD
from tests.sample_mail import ham, mbox, spam

EACH = 60
NOON = 1_700_000_000


def dated(raw, time):
    return re.sub(rb"Date: .*\n", f"Date: {formatdate(time)}\n".encode() if time else b"", raw)


def evaluate(*arguments):
    return CliRunner().invoke(evaluate_command, list(map(str, arguments)), catch_exceptions=False)


def figures(*arguments):
    return json.loads(evaluate(*arguments, "--json").stdout)


@pytest.fixture(autouse=True)
def mail(tmp_path, monkeypatch):
    """Ham and spam that arrived in turn: as folders, as mboxes and in an index."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spamd.yaml").write_text("{}")
    monkeypatch.setenv("SPAMD_CONFIG", "spamd.yaml")
    for late, (name, make) in enumerate([("ham", ham), ("spam", spam)]):
        messages = [dated(make(n), NOON + 2 * n + late) for n in range(EACH)]
        (tmp_path / name).mkdir()
        for n, raw in enumerate(messages):
            (tmp_path / name / str(n)).write_bytes(raw)
        (tmp_path / f"{name}.mbox").write_bytes(mbox(reversed(messages)))
    (tmp_path / "index").write_text("".join(f"ham ham/{n}\nspam spam/{n}\n" for n in range(EACH)))
    return tmp_path


def test_each_message_is_scored_before_it_is_learned():
    result = figures("--index", "index")
    assert result["messages"] == {"ham": 60, "spam": 60}
    assert result["before_ready"] == {"ham": 20, "spam": 20}
    assert result["confusion"] == {"kept": 60, "lost": 0, "missed": 20, "caught": 40}
    assert result["confusion_once_ready"] == {"kept": 40, "lost": 0, "missed": 0, "caught": 40}
    measures = [result[name] for name in ("accuracy", "precision", "recall", "f_measure")]
    assert measures == pytest.approx([5 / 6, 1, 2 / 3, 0.8])
    assert {"score": 5, "lost": 0, "missed": 20} in result["thresholds"]


def test_roc_error_and_thresholds_are_those_of_the_scores(mail):
    (mail / "index").write_text("".join(f"ham ham/{n}\n{'spam' if n % 9 else 'ham'} spam/{n}\n" for n in range(EACH)))
    run = replay(indexed_mail("index", 10_000), Settings(), lambda done: None)
    result = report(run, Settings())
    assert 0 < result.roc_error == pytest.approx(1 - roc_auc_score(run.is_spam, run.log_odds))
    assert result.thresholds[0].lost > result.thresholds[-1].lost
    for row in result.thresholds:
        assert row.lost == sum(run.scores[~run.is_spam] >= row.score)
        assert row.missed == sum(run.scores[run.is_spam] < row.score)


def test_the_same_mail_gives_the_same_figures_however_it_is_kept(mail):
    expected = figures("--index", "index")
    assert figures("--ham", "ham", "--spam", "spam") == expected
    (mail / "Maildir/cur").mkdir(parents=True)
    for n in range(0, EACH, 2):
        (mail / f"ham/{n}").rename(mail / f"Maildir/cur/{n}:2,S")
    (mail / "spam.gz").write_bytes(gzip.compress((mail / "spam.mbox").read_bytes()))
    assert figures("--ham", "ham", "--ham", "Maildir", "--spam", "spam.gz") == expected
    arguments = ["evaluate", "--ham", "-", "--spam", "spam.mbox", "--json"]
    done = subprocess.run([*SPAMD, *arguments], input=(mail / "ham.mbox").read_bytes(), capture_output=True)
    assert (done.returncode, json.loads(done.stdout), done.stderr) == (0, expected, b"")


@pytest.mark.parametrize(
    ("headers", "time"),
    [
        ("Received: by a; b;\r\n 1 Jan 1970 01:01:00 +0100\r\nReceived: c; 2 Jan 1970 00:00 GMT\r\nDate: {}\r\n", 60),
        ("Received: by a\nDate: {}\n", NOON),
        ("\ufeffDATE: {}\n", NOON),
        ("Date: 1 Jan 99999999999999999999 00:00:00 +0000\n", None),
        ("Date: soon\n", None),
        ("Subject: none\n\nDate: {}\n", None),
    ],
)
def test_arrival_is_the_top_received_date_or_else_the_date(headers, time):
    assert arrival_time(headers.format(formatdate(NOON)).encode()) == time


@pytest.mark.parametrize(("ham_time", "spam_time"), [(None, None), (NOON, None), (None, NOON), (NOON, NOON)])
def test_mail_with_no_dates_to_tell_it_apart_is_mixed_evenly(mail, ham_time, spam_time):
    (mail / "ham.mbox").write_bytes(mbox(dated(ham(n), ham_time) for n in range(6)))
    (mail / "spam.mbox").write_bytes(mbox(dated(spam(n), spam_time) for n in range(3)))
    with sorted_mail(["ham.mbox"], ["spam.mbox"], 10_000, lambda done: None) as found:
        assert [is_spam for is_spam, _ in found.messages] == [False, True, False] * 3
        assert found.undated == 6 * (not ham_time) + 3 * (not spam_time)


def test_sorting_holds_one_message_at_a_time(mail):
    (mail / "ham.mbox").write_bytes(mbox(ham(n) + b"padding\n" * 25_000 for n in range(100)))
    tracemalloc.start()
    try:
        with sorted_mail(["ham.mbox"], ["spam"], 10**6, lambda done: None) as found:
            assert sum(len(item.raw) for _, item in found.messages) > 20e6
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()


def test_unreadable_and_repeated_messages_are_counted_and_the_rest_measured(mail):
    (mail / "spamd.yaml").write_text("max_message_bytes: 5000")
    (mail / "ham/\x1b[2Jempty").touch()
    (mail / "ham/large").write_bytes(ham(99) + b"x" * 5000)
    (mail / "ham/copy").write_bytes((mail / "ham/1").read_bytes())
    (mail / "ham/misfiled").write_bytes((mail / "spam/1").read_bytes())
    result = figures("--ham", "ham", "--spam", "spam")
    assert [result[name] for name in ("unreadable", "duplicates", "conflicts", "undated")] == [2, 1, 1, 0]
    assert result["messages"] == {"ham": 62, "spam": 60}
    text = evaluate("--ham", "ham", "--spam", "spam").stdout
    assert "2 messages could not be read" in text and "ham/\\x1b[2Jempty: empty" in text

    (mail / "spam/7").unlink()
    assert figures("--index", "index")["problems"] == ["spam/7: No such file or directory"]


def test_the_text_gives_every_figure():
    text = " ".join(evaluate("--index", "index").stdout.split())
    assert "ham 60 0 spam 20 40 Accuracy 83.33% Precision 100.00% Recall 66.67% F-measure 80.00% ROC error" in text
    assert "5 0 0.00% 20 33.33% <- spam" in text
    assert "After that it lost 0 of 40 ham (0.00%) and missed 0 of 40 spam (0.00%)." in text


def test_too_little_mail_is_said_to_be_so_and_can_still_be_drawn(mail):
    assert "never became ready" in evaluate("--ham", "ham/1", "--spam", "spam/1", "--plot", "out.svg").stdout
    assert "<svg" in (mail / "out.svg").read_text()


def test_a_picture_is_drawn(mail):
    assert figures("--index", "index", "--plot", "out.PNG")["messages"]["ham"] == EACH
    assert (mail / "out.PNG").read_bytes().startswith(b"\x89PNG")


def test_a_missing_matplotlib_is_reported_before_any_mail_is_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ConfigError, match="pip install matplotlib"):
        evaluate("--index", "nowhere", "--plot", "out.png")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--ham ham --spam nowhere", "nowhere: No such file"),
        ("--ham ham --spam ./ham/", "given twice"),
        ("--ham ham --spam vacant", "hold no spam"),
        ("--ham empty --spam spam", "No ham could be read"),
        ("--index empty", "empty lists no ham"),
        ("--index ham.mbox", "line 1: expected 'spam PATH'"),
        ("--index nowhere --plot out.txt", "picture format"),
        ("--index nowhere --plot nowhere/out.png", "cannot write there"),
    ],
)
def test_bad_input_is_named(mail, arguments, complaint):
    (mail / "vacant").mkdir()
    (mail / "empty").touch()
    with pytest.raises(BadInput, match=complaint):
        evaluate(*arguments.split())


@pytest.mark.parametrize("arguments", ["", "--ham ham", "--spam spam", "--index index --ham ham"])
def test_it_asks_for_both_classes_or_an_index(arguments):
    result = evaluate(*arguments.split())
    assert result.exit_code and "Give both --ham PATH and --spam PATH" in result.stderr


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_result():
    ours, theirs = pty.openpty()
    arguments = [*SPAMD, "evaluate", "--ham", "ham", "--spam", "spam", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        assert json.load(run.stdout)["messages"]["spam"] == EACH
    assert b"Reading dates" in shown and b"Replaying" in shown


def test_each_label_takes_several_paths_and_leaves_out_the_others_folders(tmp_path):
    for number, name in enumerate(["a", "b", "c", "d", "mixed/Junk.mbox", "mixed/Inbox.mbox"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(mbox([ham(number)]))
    a, b, c, d, mixed = (tmp_path / name for name in ("a", "b", "c", "d", "mixed"))
    assert figures("--ham", a, b, mixed, f"--spam={c}", d)["messages"] == {"ham": 3, "spam": 2}
