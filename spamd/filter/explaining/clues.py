"""Why a message got its verdict, in shares of the score and in readable words."""

import re
from collections import defaultdict
from itertools import pairwise

import numpy as np

from spamd.bayes.classifier import SPAM, TEXT, UNIT
from spamd.bayes.tuning import THRESHOLD
from spamd.filter.judge import Judge
from spamd.filter.message import Message
from spamd.mail.reading import Reading
from spamd.settings.schema import SPAM_SCORE
from spamd.tokens.clues import SECTIONS, Words, weigh_words
from spamd.tokens.tokenizer import FIELDS
from spamd.verdict import Clue, Explanation, Verdict

_CLUES, _BRIEF_CLUES = 15, 5
_USUAL_RATE = SPAM_SCORE / THRESHOLD  # Points for each of the log-odds.
_PHRASE_WORDS = 4
_FAINTEST = 0.0005
_SCORE_STEP = 0.1  # A score is rounded down to this.
_PHRASES, _PHRASES_TRIED = 3, 20
_TELLING_BYTES = 5  # A phrase of shorter words, such as "for your", tells a person nothing.
# Two words in any script's letters, with nothing of an address, a link or markup.
_LETTERS = r"[^\0-@\[-`{-\xbf\u2000-\u2bff\ufffd]{2,30}"
_PLAIN_PAIR = re.compile(rf"({_LETTERS} {_LETTERS})[.,:;!?]?")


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
    # The words' places are taken back to the message's own text, where a borrowed name is not respelled.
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
    scored = sum(points.values())
    points = {name: round(value, 2) + 0.0 for name, value in points.items()}
    if not 0 <= round(scored - verdict.score, 6) <= _SCORE_STEP:
        # Before the model is ready, only a failed DMARC check gives points.
        points["sender" if verdict.rule == "NOT_READY" else verdict.rule.lower()] = round(verdict.score - scored, 2)
    if rounding := round(verdict.score - sum(points.values()), 2):
        largest = max(points, key=lambda name: abs(points[name]))
        points[largest] = round(points[largest] + rounding, 2) + 0.0
    return points


def learned_phrases(judge: Judge, message: Message, label: int) -> list[str]:
    """The pairs of words that lean furthest to a label, of those that it was taught often and the other was not."""
    reading, (values, bounds, _), classifier = message.scored.reading, message.scored.tokens, judge.memory.classifier
    weights = classifier.token_log_odds(values, bounds) * (1 if label == SPAM else -1)
    words = weigh_words(message.tokenizer.locate(reading), values, weights)
    strengths = (words.weights[:-1] + words.weights[1:]) * (words.sections[:-1] >= SECTIONS.index("text"))
    phrases: list[str] = []
    for i in (-strengths).argsort()[:_PHRASES_TRIED].tolist():
        if strengths[i] < _FAINTEST or not (pair := _PLAIN_PAIR.fullmatch(words.text(i, i + 2).strip())):
            continue
        telling = [word for word in pair[1].split() if len(word.encode()) >= _TELLING_BYTES]
        if telling and not any(word in " ".join(phrases) for word in telling):
            # Its words, the pair and their spelling must all be known: a word's own hash covers only its start.
            hashes, its_bounds, _ = message.tokenizer.tokenize(Reading(text=pair[1].encode()))
            is_new_to_other = not classifier.seen_in(1 - label, hashes[: its_bounds[TEXT + 1]]).all()
            # Most hashes that match by chance are of a token that only one lesson had.
            if is_new_to_other and classifier.seen_in(label, hashes, over_weight=UNIT).all():
                phrases.append(pair[1])
    return phrases[:_PHRASES]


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
