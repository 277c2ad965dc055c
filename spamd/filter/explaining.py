"""Why a message got its verdict, in shares of the score and in readable words."""

from collections import defaultdict
from itertools import groupby

from spamd.filter.judge import Judge, Message
from spamd.filter.verdict import Clue, Explanation, Verdict
from spamd.tokens.clues import Piece, weigh_words
from spamd.tokens.tokenizer import FIELDS

_CLUES = 15
_PHRASE_WORDS = 4
_FAINTEST = 0.0005


def explain(judge: Judge, message: Message, verdict: Verdict) -> Explanation:
    classifier, reading, tokens = judge.memory.classifier, message.reading, message.tokens
    pieces = weigh_words(message.tokenizer.locate(reading), tokens.values, classifier.token_log_odds(*tokens))
    passages = [(piece.text, round(piece.weight, 4)) for piece in pieces if piece.section == "text"]
    return Explanation(
        verdict, _shares(judge, message, verdict), _clues(pieces), reading.subject, reading.sender, passages
    )


def _shares(judge: Judge, message: Message, verdict: Verdict) -> dict[str, float]:
    scale, by_field = judge.scale(), judge.memory.classifier.field_log_odds(*message.tokens)
    shares: dict[str, float] = defaultdict(float)
    for field, log_odds in zip(FIELDS, by_field, strict=True):
        shares["text" if field == "spelling" else field] += scale.points(log_odds)
    if abs(personal := scale.points(verdict.log_odds - sum(by_field))) >= 0.005:
        shares["personal"] = personal
    shares = {name: round(points, 2) + 0.0 for name, points in shares.items()}
    # What is left is a rule's doing, or else rounding.
    by_rule = not verdict.rule.startswith(("LOOKS_", "NOT_READY"))
    owner = verdict.rule.lower() if by_rule else max(shares, key=lambda name: abs(shares[name]))
    shares[owner] = round(shares.get(owner, 0.0) + verdict.score - sum(shares.values()), 2) + 0.0
    return shares


def _clues(pieces: list[Piece]) -> list[Clue]:
    """Join neighbouring strong words that lean the same way into phrases, and add up repeats."""
    strengths = sorted((abs(piece.weight) for piece in pieces), reverse=True)
    strong = max(_FAINTEST, strengths[min(len(strengths), 4 * _CLUES) - 1]) if strengths else 0
    weights: dict[tuple[str, str], float] = defaultdict(float)
    for (section, leaning), run in groupby(pieces, lambda p: (p.section, (p.weight >= strong) - (p.weight <= -strong))):
        if leaning:
            for phrase in _phrases(list(run)):
                text = "".join(piece.text for piece in phrase).strip()
                if any(map(str.isalnum, text)):
                    weights[section, text] += sum(piece.weight for piece in phrase)
    ranked = sorted(weights.items(), key=lambda item: -abs(item[1]))[:_CLUES]
    return [Clue(section, text, round(weight, 4)) for (section, text), weight in ranked]


def _phrases(run: list[Piece]) -> list[list[Piece]]:
    phrases: list[list[Piece]] = [[]]
    for piece in run:
        phrases[-1].append(piece)
        if len(phrases[-1]) == _PHRASE_WORDS or "\n" in piece.text:
            phrases.append([])
    return phrases
