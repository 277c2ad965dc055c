"""Why a message got its verdict, in shares of the score and in readable words."""

from collections import defaultdict

import numpy as np

from spamd.filter.judge import Judge, Message
from spamd.filter.verdict import Clue, Explanation, Verdict
from spamd.settings.schema import SPAM_SCORE
from spamd.tokens.clues import SECTIONS, Words, weigh_words
from spamd.tokens.tokenizer import FIELDS

_CLUES, _BRIEF_CLUES = 15, 5
_PHRASE_WORDS = 4
_FAINTEST = 0.0005


def explain(judge: Judge, message: Message, verdict: Verdict, *, brief: bool = False) -> Explanation:
    """A brief one has fewer clues and no passages."""
    classifier, reading, tokens = judge.memory.classifier, message.reading, message.tokens
    words = weigh_words(message.tokenizer.locate(reading), tokens.values, classifier.token_log_odds(*tokens[:2]))
    shown = [] if brief else (words.sections == SECTIONS.index("text")).nonzero()[0].tolist()
    passages = [
        (words.text(i, i + 1), weight) for i, weight in zip(shown, words.weights[shown].round(4).tolist(), strict=True)
    ]
    clues = _clues(words, _BRIEF_CLUES if brief else _CLUES, SPAM_SCORE / judge.scale().threshold)
    return Explanation(verdict, _shares(judge, message, verdict), clues, reading.subject, reading.sender, passages)


def _shares(judge: Judge, message: Message, verdict: Verdict) -> dict[str, float]:
    scale, classifier, tokens = judge.scale(), judge.memory.classifier, message.tokens
    by_field = [*classifier.field_log_odds(tokens.values, tokens.bounds), classifier.trait_log_odds(tokens.traits)]
    shares: dict[str, float] = defaultdict(float)
    for field, log_odds in zip([*FIELDS, "structure"], by_field, strict=True):
        shares["text" if field == "spelling" else field] += scale.points(log_odds)
    if abs(personal := scale.points(verdict.log_odds - sum(by_field))) >= 0.005:
        shares["personal"] = personal
    shares = {name: round(points, 2) + 0.0 for name, points in shares.items()}
    # What is left is a rule's doing, or else rounding.
    by_rule = not verdict.rule.startswith(("LOOKS_", "NOT_READY"))
    owner = verdict.rule.lower() if by_rule else max(shares, key=lambda name: abs(shares[name]))
    shares[owner] = round(shares.get(owner, 0.0) + verdict.score - sum(shares.values()), 2) + 0.0
    return shares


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
