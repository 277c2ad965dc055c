"""Score a message by the worst that it has to show, so that what its sender borrows from good mail does not help it."""

import re

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from spamd.bayes import tuning
from spamd.bayes.classifier import SPELLING, TEXT, Assessment, Classifier
from spamd.bayes.traits import BORROWED_NAME, PASSAGE
from spamd.learning.known_names import name_words
from spamd.learning.shared_memory import Memory
from spamd.mail.reading import Reading
from spamd.tokens.tokenizer import HASHED_TEXT_BYTES, WORD_BYTES, Tokenizer, Tokens

_SHORTEST_NAME_WORD = 3  # In bytes. Initials and particles are ordinary words too.
_UNKNOWN_LETTERS = bytes(range(128)).upper() + b"X" * 128  # The reader folds all mail to lower case.


class Scored(Struct, frozen=True, gc=False):
    reading: Reading  # Without what was left out.
    tokens: Tokens
    site: Assessment
    text_start: int = 0  # Where its text begins in the message's.


def score(reading: Reading, tokens: Tokens, tokenizer: Tokenizer, memory: Memory) -> Scored:
    """`tokens` are those of the whole reading, which stand for the start of its text."""
    classifier = memory.classifier

    def rescored(part: Reading, traits: int, text_start: int = 0) -> Scored:
        its_tokens = tokenizer.tokenize(part, traits)
        return Scored(part, its_tokens, classifier.assess(*its_tokens), text_start)

    if reading.title and memory.names.is_borrowed(reading.sender):
        tokens = tokens._replace(traits=tokens.traits | BORROWED_NAME)
    worst = Scored(reading, tokens, classifier.assess(*tokens))
    if reading.title and tokens.traits & BORROWED_NAME:
        strangers = rescored(_from_stranger(reading), tokens.traits)
        worst = max(worst, strangers, key=lambda scored: scored.site.log_odds)
    if not worst.site.is_spam and (span := _worst_passage(worst, tokenizer, classifier)):
        passage = rescored(_with_only(worst.reading, *span), tokens.traits | PASSAGE, span[0])
        if passage.site.is_spam:
            return passage
    return worst


def _from_stranger(reading: Reading) -> Reading:
    """Respell the name so that no lesson has had it. The rest of the text keeps its place."""
    words = [re.escape(word) for word in name_words(reading.sender) if len(word) >= _SHORTEST_NAME_WORD]
    name = re.compile(rb"(?<![a-z])(?:%b)(?![a-z])" % b"|".join(words))

    def respelled(evidence: bytes) -> bytes:
        return name.sub(lambda found: found[0].translate(_UNKNOWN_LETTERS), evidence)

    title, headers, text = map(respelled, (reading.title, reading.headers, reading.text))
    return replace(reading, title=title, headers=headers, text=text)


def _with_only(reading: Reading, start: int, end: int) -> Reading:
    """The links that are written out in the rest of the text go with it."""
    passage, opening = reading.text[start:end], reading.text[:HASHED_TEXT_BYTES]
    links = [link for link in reading.links.split(b"\n") if link in passage or link not in opening]
    return replace(reading, text=passage, links=b"\n".join(links))


def _worst_passage(whole: Scored, tokenizer: Tokenizer, classifier: Classifier) -> tuple[int, int] | None:
    """Find the run of words that leans furthest to spam, unless it could not make the message spam."""
    text, length = whole.reading.text, round(tuning.PASSAGE_WORDS)
    without_text = whole.site.log_odds - whole.site.fields[TEXT] - whole.site.fields[SPELLING]
    # Mail that is good by its sender and headers alone, such as a known list's, is not judged by its footer.
    if len(text) <= length or without_text < 0:
        return None
    hashes, starts = tokenizer.words(text)
    # For each word, the first passage that holds it. Long words, or text with no spaces, fill a passage sooner.
    firsts = np.maximum(np.arange(len(starts)) + (1 - length), starts.searchsorted(starts - length * WORD_BYTES))
    if not (firsts.size and firsts[-1]):
        return None
    # A token counts once in a passage, as it will in the score. Otherwise a repeated word would be a decoy.
    order, counted_from = hashes.argsort(kind="stable"), firsts.repeat(2)
    is_repeat = np.diff(hashes[order]) == 0
    counted_from[order[1:]] = np.maximum(counted_from[order[1:]], is_repeat * (order[:-1] // 2 + 1))
    leanings = classifier.leanings(hashes)
    changes = np.bincount(counted_from, leanings, len(starts) + 1).astype(float)
    changes[1:] -= leanings[::2] + leanings[1::2]
    sums = changes[: firsts[-1] + 1].cumsum()
    first = int(sums.argmax())
    if sums[first] <= 0 and without_text < whole.site.threshold + tuning.SURE_MARGIN:
        return None
    end = firsts.searchsorted(first, "right")
    return int(starts[first]), int(starts[end]) if end < len(starts) else len(text)
