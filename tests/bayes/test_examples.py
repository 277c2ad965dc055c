import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix
from sklearn.naive_bayes import BernoulliNB

from spamd.bayes.measures import Confusion
from tests.peers import missing

ROOT = Path(__file__).parents[2]
ANSWERS = ["spam: Free Viagra now!!!", "ham: I am FREE now, you can come"]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")
        return capsys.readouterr().out

    return run


def test_they_play_on_three_sunny_days_in_five(run):
    assert run("weather").splitlines() == [
        "P(play | overcast) = 1.00",
        "P(play | rainy) = 0.50",
        "P(play | sunny) = 0.60",
    ]


def test_word_counts_come_from_bodies_alone(run, tmp_path):
    for group, body in ("easy-ham-1", "You can come to a café, I am free"), ("spam-1", "FREE Viagra, free now"):
        (tmp_path / group).mkdir()
        (tmp_path / group / "00001").write_text(f"Subject: uncounted\n\n{body}\n", "latin-1")
    assert run("spam_words", tmp_path).splitlines() == ["2 messages × 9 words", *ANSWERS]


@pytest.mark.skipif(not (ROOT / "corpora/spamassassin").is_dir(), reason="run corpora/fetch_spamassassin.py")
def test_word_counts_of_the_real_corpus(run):
    assert run("spam_words").splitlines() == ["3,000 messages × 62,964 words", *ANSWERS]


def test_longer_sequences_tell_german_from_english_better(run):
    if not all(Path("/usr/share/dict", name).exists() for name in ("ngerman", "american-english")):
        missing("wngerman and wamerican are not installed")
    assert [float(found) for found in re.findall(r"([\d.]+)%", run("languages"))] == pytest.approx([79, 88, 90], abs=3)


def test_iris_equals_gaussian_nb(run):
    found = re.findall(r"(\w+): ([\d.]+)% right.* (\S+)\n", run("iris"))
    assert [name for name, _, _ in found] == ["plain", "linear", "sigmoid"]
    assert all(float(right) > 90 and float(gap) < 1e-9 for _, right, gap in found)


def write_faces(path, count, tidy):
    """Faint ovals in noise, and noise alone: faint enough for mistakes of both kinds."""
    dice = np.random.default_rng(count)
    rows, columns = np.ogrid[-35:35, -30:30]
    oval = abs(np.hypot(rows / 30, columns / 22) - 1) < 0.08
    labels = np.arange(count) % 2
    pictures = dice.random((count, 70, 60)) < 0.1 + 0.04 * oval * labels[:, None, None]
    path.write_text(tidy("".join("".join(line) + "\n" for line in np.where(pictures, "#", " ").reshape(-1, 60))))
    Path(f"{path}labels").write_text(tidy("".join(f"{label}\n" for label in labels)))
    return pictures.reshape(count, -1), labels


@pytest.mark.parametrize("tidy", [str, lambda text: "\ufeff" + re.sub(" *\n", "\r\n", text) + "\r\n"])
def test_faces_are_measured_as_scikit_learn_would_however_the_files_were_saved(run, tmp_path, tidy):
    training = write_faces(tmp_path / "facedatatrain", 100, tidy)
    pictures, truth = write_faces(tmp_path / "facedatatest", 60, tidy)
    expected = Confusion(*confusion_matrix(truth, BernoulliNB(alpha=0.95).fit(*training).predict(pictures)).ravel())
    assert 0.6 < expected.accuracy < 1
    assert run("faces", tmp_path) == expected.describe("other", "face") + "\n"


def test_faces_that_do_not_match_their_labels_are_refused(run, tmp_path, capsys):
    write_faces(tmp_path / "facedatatrain", 2, str)
    (tmp_path / "facedatatrainlabels").write_text("0\n1\n1\n")
    with pytest.raises(SystemExit):
        run("faces", tmp_path)
    assert "has 140 lines, but 3 labels need 210" in capsys.readouterr().err
