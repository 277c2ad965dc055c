"""Draw a replay. This needs matplotlib, so import it only when a picture is asked for."""

import os

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from spamd.errors import BadInput
from spamd.evaluation.replay import Replay

_HAM_COLOUR, _SPAM_COLOUR = "tab:blue", "tab:orange"
_SCORE_RANGE = 40  # Lists and GTUBE score far beyond this, and go in the outermost bars.
_PERCENT = FuncFormatter(lambda value, _: f"{100 * value:g}%")


def check_target(path: str) -> None:
    """Fail now for what would fail after the replay."""
    formats = FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}  # That one needs TeX.
    if os.path.splitext(path)[1][1:].lower() not in formats:
        raise BadInput(f"{path}: the name must end in a picture format, such as .png, .svg or .pdf.")
    folder = os.path.dirname(path) or os.curdir
    is_writable = os.access(path, os.W_OK) if os.path.exists(path) else os.access(folder, os.W_OK)
    if os.path.isdir(path) or not os.path.isdir(folder) or not is_writable:
        raise BadInput(f"{path}: cannot write there. Name a file in a folder that exists and is yours.")


def draw(run: Replay, path: str) -> None:
    figure = Figure(figsize=(15, 4.6), layout="constrained")
    for axes, panel in zip(figure.subplots(1, 3), (_roc_curve, _learning_curves, _histogram), strict=True):
        panel(axes, run)
        axes.grid(alpha=0.25)
    figure.savefig(path)


def _roc_curve(axes: Axes, run: Replay) -> None:
    roc = run.roc()
    axes.plot(*roc, color="black")
    kept, lost, missed, caught = run.confusion_once_ready()
    point = lost / max(1, kept + lost), caught / max(1, missed + caught)
    axes.plot(*point, "o", color="tab:red", label="Verdicts, once ready", clip_on=False)
    # All that matters happens in the first per cent of lost ham.
    axes.set_xscale("symlog", linthresh=0.001, linscale=0.5)
    axes.set_xlim(0, 1)
    axes.set_ylim(max(0, min(0.8, point[1] - 0.2)), 1.005)
    axes.set(title=f"ROC curve (error {roc.error:.3%})", xlabel="Ham lost", ylabel="Spam caught")
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(loc="lower right")


def _learning_curves(axes: Axes, run: Replay) -> None:
    is_wrong = (run.scores >= run.required_score) != run.is_spam
    for members, name, colour in (~run.is_spam, "Ham lost", _HAM_COLOUR), (run.is_spam, "Spam missed", _SPAM_COLOUR):
        members = members & run.was_ready
        rates = is_wrong[members].cumsum() / np.arange(1, members.sum() + 1)
        axes.plot(members.nonzero()[0] + 1, rates, color=colour, label=name)
    axes.axvspan(0, (~run.was_ready).sum(), color="0.88", label="Not ready")
    axes.set_yscale("symlog", linthresh=0.001, linscale=0.5)
    axes.set(title="Learning curves", xlabel="Messages", ylabel="Share of the class since ready", ylim=(-0.00005, 3))
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(loc="upper right", ncols=3, fontsize="small")


def _histogram(axes: Axes, run: Replay) -> None:
    scores = run.scores.clip(-_SCORE_RANGE, _SCORE_RANGE)
    edges = np.arange(np.floor(scores.min()), np.floor(scores.max()) + 2).tolist()
    for members, name, colour in (~run.is_spam, "Ham", _HAM_COLOUR), (run.is_spam, "Spam", _SPAM_COLOUR):
        axes.hist(scores[members & run.was_ready], edges, color=colour, alpha=0.65, label=name)
    axes.axvline(run.required_score, color="tab:red", linestyle="--", label="Threshold")
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set(title="Scores, once ready", xlabel="Points", ylabel="Messages", ylim=(0, 4 * max(1, axes.get_ylim()[1])))
    axes.legend(loc="upper left", ncols=3, fontsize="small")
