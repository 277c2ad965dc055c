"""Decide a new lesson's weight, within its user's share, and the top-ups that it gives to older ones."""

import zlib
from collections.abc import Callable

from spamd.bayes.classifier import HAM, LEAST_WEIGHT, NEW_LESSON, REHEARSAL, SPAM, UNIT, is_ready
from spamd.learning.model import Model
from spamd.learning.shared_memory import owner_code
from spamd.store.lesson import SITE, Lesson, Sample, pack_numbers
from spamd.tokens.tokenizer import unpack

# The more a lesson moves the model, the more of the older ones are checked.
_LEAST_REHEARSALS, _REHEARSALS_PER_UNIT = 2, 8
_LEAST_TOP_UP = UNIT // 50

# A user's lessons of one class may hold the largest of these in the site's model.
_LEAST_SHARE = 40 * UNIT
_PART_OF_OTHERS = 0.25
_FOUNDERS_SHARE = 200 * UNIT  # In place of the least share.

# A report is disputed if a ready model gave the other label more log-odds than this.
_DISPUTED_BEYOND = 1.0
_MOST_STRIKES = (12, 4)  # Of ham, and of spam.


class Weighing:
    def __init__(self, model: Model, tokens: Callable[[Lesson], bytes]) -> None:
        self._model, self._tokens = model, tokens

    def weigh(self, sample: Sample, label: int, teacher: str, replaced: Lesson | None) -> tuple[int, bool]:
        """Return the weight, and whether the report is disputed."""
        classifier, tokens = self._model.memory.classifier, sample.tokens
        if replaced and (held := self._model.lessons.weight(replaced.id)):
            # A message's old label must not make the model doubt its new one.
            hashes = unpack(self._tokens(replaced)).values
            classifier.add(hashes, replaced.label, -held)
            log_odds = classifier.log_odds(*unpack(tokens))
            classifier.add(hashes, replaced.label, held)
        else:
            log_odds = classifier.log_odds(*unpack(tokens))
        weight = min(max(LEAST_WEIGHT, NEW_LESSON.weight(log_odds, label)), self._room(teacher, label))
        disagreement = log_odds if label == HAM else -log_odds
        disputed = disagreement > _DISPUTED_BEYOND and is_ready(*self._model.memory.taught)
        if disputed and label == SPAM and teacher != SITE and not self._is_founder(teacher):
            # One user's dislike of a newsletter must not take it from the rest.
            reporters = self._model.memory.index.spam_reporters(sample.sketch)
            if not reporters - {owner_code(teacher)}:
                weight = 0
        return weight, disputed

    def rehearse(self, cause: Lesson) -> bytes:
        """Top up older lessons that the model, having learned `cause`, no longer gets right."""
        lessons, classifier = self._model.lessons, self._model.memory.classifier
        top_ups: dict[int, int] = {}
        for turn in range(_LEAST_REHEARSALS + _REHEARSALS_PER_UNIT * cause.weight // UNIT):
            if not (pool := lessons.teaching[turn % 2]):
                continue
            lesson = lessons.by_id[pool[zlib.crc32(cause.identity * (turn + 1)) % len(pool)]]
            headroom = min(UNIT - lessons.weight(lesson.id), self._room(lesson.teacher, lesson.label))
            if lesson.id == cause.id or lesson.id in top_ups or headroom < _LEAST_TOP_UP:
                continue
            log_odds = classifier.log_odds(*unpack(self._tokens(lesson)))
            if (weight := min(REHEARSAL.weight(log_odds, lesson.label), headroom)) >= _LEAST_TOP_UP:
                top_ups[lesson.id] = weight
        return pack_numbers(number for pair in top_ups.items() for number in pair)

    def _room(self, teacher: str, label: int) -> int:
        """How much more weight this user's lessons may hold in the site's model."""
        if teacher == SITE:
            return UNIT
        model = self._model
        # Someone who mostly contradicts everyone else teaches only their own layer.
        if model.lessons.strikes(teacher, label) > _MOST_STRIKES[label] and not self._is_founder(teacher):
            return 0
        own = model.by_teacher[teacher, label]
        least = _FOUNDERS_SHARE if self._is_founder(teacher) else _LEAST_SHARE
        return max(0, max(least, int(_PART_OF_OTHERS * (model.by_label[label] - own))) - own)

    def _is_founder(self, teacher: str) -> bool:
        """Whether the site would not be ready without this user, so that there is little of others' to protect."""
        lessons = self._model.lessons
        return not is_ready(*(lessons.sizes[label] - lessons.size_of(teacher, label) for label in (HAM, SPAM)))
