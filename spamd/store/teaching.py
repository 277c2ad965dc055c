"""Decide a new lesson's weight, within its user's share, and the top-ups that it gives to older ones."""

import random
from collections.abc import Callable

from spamd.bayes.classifier import LEAST_WEIGHT, NEW_LESSON, REHEARSAL, SPAM, UNIT
from spamd.store.lesson import Lesson, pack_numbers
from spamd.store.model import Model
from spamd.store.reports import SITE
from spamd.tokens.packing import unpack

_REHEARSALS = 4
_LEAST_TOP_UP = UNIT // 50

# A user's share of one class, as (weight, part of everyone else's weight); whichever is more.
_SHARE = (40 * UNIT, 0.25)
_SHARE_WHEN_DISPUTED = (3 * UNIT, 0.02)


class Teaching:
    def __init__(self, model: Model, tokens: Callable[[Lesson], bytes]) -> None:
        self._model, self._tokens = model, tokens

    def weigh(self, tokens: bytes, label: int, teacher: str, replaced: Lesson | None) -> int:
        classifier = self._model.memory.classifier
        if replaced and (held := self._model.ledger.weight(replaced.id)):
            # A message's old label must not make the model doubt its new one.
            hashes = unpack(self._tokens(replaced)).values
            classifier.add(hashes, replaced.label, -held)
            log_odds = classifier.log_odds(*unpack(tokens))
            classifier.add(hashes, replaced.label, held)
        else:
            log_odds = classifier.log_odds(*unpack(tokens))
        return min(max(LEAST_WEIGHT, NEW_LESSON.weight(log_odds, label)), self._room(teacher, label, log_odds))

    def rehearse(self, cause: Lesson) -> bytes:
        """Top up older lessons that the model, having learned `cause`, no longer gets right."""
        ledger, classifier = self._model.ledger, self._model.memory.classifier
        dice = random.Random(cause.identity).random
        top_ups: dict[int, int] = {}
        for turn in range(_REHEARSALS):
            if not (pool := ledger.teaching[turn % 2]):
                continue
            lesson = ledger.lessons[pool[int(dice() * len(pool))]]
            headroom = UNIT - ledger.weight(lesson.id)
            if lesson.id == cause.id or lesson.id in top_ups or headroom < _LEAST_TOP_UP:
                continue
            log_odds = classifier.log_odds(*unpack(self._tokens(lesson)))
            room = self._room(lesson.teacher, lesson.label, log_odds)
            if (weight := min(REHEARSAL.weight(log_odds, lesson.label), headroom, room)) >= _LEAST_TOP_UP:
                top_ups[lesson.id] = weight
        return pack_numbers(number for pair in top_ups.items() for number in pair)

    def _room(self, teacher: str, label: int, log_odds: float) -> int:
        """How much more weight this user's lessons may hold in the site's model."""
        if teacher == SITE:
            return UNIT
        own = self._model.by_teacher[teacher, label]
        least, part = _SHARE if (log_odds > 0) == (label == SPAM) else _SHARE_WHEN_DISPUTED
        return max(0, max(least, int(part * (self._model.by_label[label] - own))) - own)
