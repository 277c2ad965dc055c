"""Replay labelled mail on a scratch model, scoring each message before learning it, and measure what happened."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from spamd.bayes.measures import Confusion, Roc
from spamd.errors import BadInput
from spamd.evaluation.labelled_mail import LabelledMail
from spamd.evaluation.scratch import Scratch
from spamd.mail.unwrapping import unwrapped
from spamd.settings.schema import SPAM_SCORE, Settings
from spamd.store.sqlite import KEY_BYTES

_KEY = b"spamd evaluation".ljust(KEY_BYTES)[:KEY_BYTES]  # Fixed, so that the same mail gives the same figures.
_THRESHOLDS = (1.0, 2.0, 3.0, 4.0, SPAM_SCORE, 6.0, 8.0, 10.0, 15.0)
_PROBLEMS_KEPT = 10
_CELLS = ("kept", "lost", "missed", "caught")


class Replay(NamedTuple):
    """The arrays have an item for each readable message, in arrival order."""

    is_spam: NDArray[np.bool_]
    scores: NDArray[np.float64]
    log_odds: NDArray[np.float64]
    was_ready: NDArray[np.bool_]
    outcomes: Counter[str]  # What learning each message came to, or "unreadable".
    problems: list[str]
    undated: int
    required_score: float

    def roc(self) -> Roc:
        return Roc.of(self.is_spam, self.log_odds)

    def confusion(self, threshold: float | None = None) -> Confusion:
        return Confusion.of(self.is_spam, self.scores >= (threshold or self.required_score))

    def confusion_once_ready(self) -> Confusion:
        return Confusion.of(self.is_spam[self.was_ready], self.scores[self.was_ready] >= self.required_score)


class Counts(Struct):
    ham: int
    spam: int

    @classmethod
    def of(cls, is_spam: NDArray[np.bool_]) -> "Counts":
        return cls(int((~is_spam).sum()), int(is_spam.sum()))


class Threshold(Struct):
    score: float
    lost: int
    missed: int


class Figures(Struct):
    messages: Counts
    before_ready: Counts
    confusion: dict[str, int]
    confusion_once_ready: dict[str, int]
    accuracy: float | None
    precision: float | None
    recall: float | None
    f_measure: float | None
    roc_error: float
    thresholds: list[Threshold]
    undated: int
    duplicates: int
    conflicts: int
    unreadable: int
    problems: list[str]


def replay(mail: LabelledMail, settings: Settings, on_message: Callable[[int], None]) -> Replay:
    # The other filter's headers would give away the folder into which it sorted a message.
    scratch = Scratch(replace(settings, policy=replace(settings.policy, other_filter=None)), key=_KEY)
    rows, problems, outcomes = [], list[str](), Counter[str]()
    for is_spam, item in mail.messages:
        if item.raw is None:
            outcomes["unreadable"] += 1
            if len(problems) < _PROBLEMS_KEPT:
                problems.append(f"{item.origin}: {item.problem}")
        else:
            verdict = scratch.score(raw := unwrapped(item.raw))
            rows.append((is_spam, verdict.score, verdict.log_odds, scratch.judge.is_ready()))
            outcomes[scratch.learn(raw, is_spam)] += 1
        on_message(1)
    if absent := [name for is_spam, name in enumerate(("ham", "spam")) if all(row[0] != is_spam for row in rows)]:
        raise BadInput("\n".join([f"No {' or '.join(absent)} could be read. An evaluation needs both.", *problems]))
    truth, scores, log_odds, was_ready = map(np.array, zip(*rows, strict=True))
    return Replay(truth, scores, log_odds, was_ready, outcomes, problems, mail.undated, settings.policy.required_score)


def report(run: Replay, settings: Settings) -> Figures:
    confusion = run.confusion()
    configured = filter(None, [run.required_score, settings.policy.quarantine_score, settings.policy.reject_score])
    others = {score: run.confusion(score) for score in sorted({*_THRESHOLDS, *configured})}
    return Figures(
        messages=Counts.of(run.is_spam),
        before_ready=Counts.of(run.is_spam[~run.was_ready]),
        confusion=dict(zip(_CELLS, confusion, strict=True)),
        confusion_once_ready=dict(zip(_CELLS, run.confusion_once_ready(), strict=True)),
        accuracy=confusion.accuracy,
        precision=confusion.precision,
        recall=confusion.recall,
        f_measure=confusion.f_measure,
        roc_error=run.roc().error,
        thresholds=[Threshold(score, other.false_positives, other.false_negatives) for score, other in others.items()],
        undated=run.undated,
        duplicates=run.outcomes["duplicate"],
        conflicts=run.outcomes["relabelled"],
        unreadable=run.outcomes["unreadable"],
        problems=run.problems,
    )
