"""Why a message got its verdict, in shares of the score and in readable words."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from spamd.bayes.tuning import THRESHOLD
from spamd.filter.judge import Judge
from spamd.filter.message import Message
from spamd.settings.schema import SPAM_SCORE
from spamd.tokens.clues import SECTIONS, Words, weigh_words
from spamd.tokens.tokenizer import FIELDS
from spamd.verdict import Clue, Explanation, Verdict

_CLUES, _BRIEF_CLUES = 15, 5
_USUAL_RATE = SPAM_SCORE / THRESHOLD  # Points for each of the log-odds.
_PHRASE_WORDS = 4
_FAINTEST = 0.0005
_PHRASES, _LEAST_PHRASE_POINTS = 3, 0.05
_NEUTRAL, _LEAST_AGREEMENT = 1e-5, 0.6
_TELLING_BYTES = 4  # A phrase of shorter words, such as "to the", tells a person nothing.
# Letters with any script's marks and stops, but nothing of an address, a link or markup.
_PLAIN_WORD = re.compile(r"(?=.*[^\W\d_])[^\s\0/@=<>_|{}&#*~.\[\]()\ufffd]{1,60}\.?")


def explain(judge: Judge, message: Message, verdict: Verdict, *, brief: bool = False) -> Explanation:
    """A brief one has fewer clues and no passages."""
    reading, (values, bounds, _) = message.reading, message.scored.tokens
    weights = judge.memory.classifier.token_log_odds(values, bounds)
    words = weigh_words(message.tokenizer.locate(message.scored.reading), values, weights)
    passages = [] if brief else _passages(message, words)
    rate = verdict.site.points_per_log_odds if verdict.site else 0
    clues = _clues(words, _BRIEF_CLUES if brief else _CLUES, rate or _USUAL_RATE)
    return Explanation(verdict, shares(verdict), clues, reading.subject, reading.sender, passages)


def _passages(message: Message, words: Words) -> list[tuple[str, float]]:
    """All the text: a piece for each word that was scored, and one with no weight for what lies on either side."""
    text, scored = message.reading.text, (words.sections == SECTIONS.index("text")).nonzero()[0]
    if not scored.size:
        return [(text.decode(), 0.0)] if text else []
    # The words' places are taken back to the message's own text, where a borrowed name is not blanked.
    origin = words.source.rindex(b"\0", 0, words.edges[scored[0]]) + 1
    end = words.source.index(b"\0", origin)
    edges = np.append(words.edges[scored], end) - origin + message.scored.text_start
    pieces = [text[start:stop].decode(errors="replace") for start, stop in pairwise([0, *edges.tolist(), len(text)])]
    weights = [0.0, *words.weights[scored].round(4).tolist(), 0.0]
    return [(piece, weight) for piece, weight in zip(pieces, weights, strict=True) if piece]


def shares(verdict: Verdict) -> dict[str, float]:
    """Points by field or rule. They add up to the score."""
    points: dict[str, float] = defaultdict(float)
    if site := verdict.site:
        # A verdict in an older record has one more part, for the message's shape.
        names = [*FIELDS, "structure"][: len(site.parts) - 2]
        for field, log_odds in zip([*names, "sender", "prior"], site.parts, strict=True):
            points["text" if field == "spelling" else field] += site.points_per_log_odds * log_odds
        if abs(personal := site.points_per_log_odds * (verdict.log_odds - sum(site.parts))) >= 0.005:
            points["personal"] = personal
    points = {name: round(value, 2) + 0.0 for name, value in points.items()}
    # What is left is a rule's doing, or else rounding.
    by_rule = not (points and verdict.rule.startswith(("LOOKS_", "NOT_READY")))
    owner = verdict.rule.lower() if by_rule else max(points, key=lambda name: abs(points[name]))
    if verdict.rule == "NOT_READY" and verdict.score:  # Only a failed DMARC check gives points so early.
        owner = "sender"
    points[owner] = round(points.get(owner, 0.0) + verdict.score - sum(points.values()), 2) + 0.0
    return points


def typical_phrases(judge: Judge, message: Message, leaning: int) -> list[str]:
    """The runs of plain words that lean furthest to spam (1) or to ham (-1). No two share a telling word."""
    reading, (values, bounds, _) = message.scored.reading, message.scored.tokens
    found = message.tokenizer.locate(reading)
    weights = judge.memory.classifier.token_log_odds(values, bounds) * leaning
    words = weigh_words(found, values, weights)
    # A word that was never seen gets a weight too, from a stray few of its letters. So most of its tokens must agree.
    agreement = weigh_words(found, values, (weights > _NEUTRAL).astype(np.float64) - _LEAST_AGREEMENT).weights
    points = (words.weights * (agreement > 0) * _USUAL_RATE).tolist()
    plain = {i: text for i, text in _prose(words, reading.title) if points[i] > _FAINTEST}
    runs = []
    for first in plain:
        end = first + 1
        while end in plain and plain[end - 1][-1].isalnum() and _continues(words, list(range(first, end)), end):
            end += 1
        runs.append((sum(points[first:end]), [plain[i] for i in range(first, end)]))
    phrases: list[str] = []
    used: set[str] = set()
    for strength, run in sorted(runs, reverse=True):
        telling = {word.strip(".,:;!?") for word in run if len(word.encode()) >= _TELLING_BYTES}
        if strength >= _LEAST_PHRASE_POINTS and telling and not telling & used:
            phrases.append(" ".join(run).rstrip(".,:;"))
            used |= telling
    return phrases[:_PHRASES]


def _prose(words: Words, title: bytes) -> Iterator[tuple[int, str]]:
    """The plain words of the text and the subject, with their places."""
    subject_end = words.source.rfind(title) + title.find(b"\n")
    in_subject = (words.sections == SECTIONS.index("title")) & (words.edges[:-1] < subject_end)
    for i in (in_subject | (words.sections == SECTIONS.index("text"))).nonzero()[0].tolist():
        if _PLAIN_WORD.fullmatch(text := words.text(i, i + 1).strip("\0 \n")):
            yield i, text


def _clues(words: Words, count: int, points_per_log_odds: float) -> list[Clue]:
    """Join neighbouring strong words that lean the same way into phrases, and add up repeats."""
    strong = np.sort(np.abs(words.weights).argsort()[-_PHRASE_WORDS * count :])
    phrases: list[list[int]] = []
    for i in strong[np.abs(words.weights[strong]) >= _FAINTEST].tolist():
        if phrases and _continues(words, phrases[-1], i):
            phrases[-1].append(i)
        else:
            phrases.append([i])
    weights: dict[tuple[str, str], float] = defaultdict(float)
    for phrase in phrases:
        text = words.text(phrase[0], phrase[-1] + 1).strip("\0 \n")
        if any(map(str.isalnum, text)):
            weights[SECTIONS[words.sections[phrase[0]]], text] += sum(words.weights[phrase].tolist())
    ranked = sorted(weights.items(), key=lambda item: -abs(item[1]))[:count]
    return [
        Clue(section, text, round(weight, 4), round(weight * points_per_log_odds, 2))
        for (section, text), weight in ranked
    ]


def _continues(words: Words, phrase: list[int], i: int) -> bool:
    return (
        phrase[-1] == i - 1
        and len(phrase) < _PHRASE_WORDS
        and words.weights[i] * words.weights[i - 1] > 0
        and words.sections[i] == words.sections[i - 1]
        and words.source[words.edges[i] - 1] != ord("\n")
    )
