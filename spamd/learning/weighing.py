"""Decide what a new lesson adds to the site's model, and the top-ups that it gives to older ones."""

import math
import zlib
from collections.abc import Callable
from functools import cache

import numpy as np
from msgspec.structs import replace

from spamd.bayes import tuning
from spamd.bayes.classifier import HAM, SPAM, UNIT, Classifier, Supposition, is_ready, still_needed
from spamd.bayes.traits import BULK, OWN_LINKS
from spamd.learning.model import Model, tokens_of
from spamd.mail.reading import Reading
from spamd.store.lesson import Lesson, LessonWithTokens, pack_numbers
from spamd.tokens.sketch import SKETCH, nearness, sketch
from spamd.tokens.tokenizer import Tokens, only, pack, with_fields

_NEWEST_DISPUTED = 2000  # Bounds the time that comparing adds to a lesson.


class Weighing:
    def __init__(self, model: Model, tokens: Callable[[Lesson], bytes]) -> None:
        self._lessons, self._classifier, self._tokens = model.lessons, model.memory.classifier, tokens
        self._sketch = cache(self._sketch_from_tokens)

    def weigh(self, lesson: Lesson, packed: bytes) -> LessonWithTokens:
        """Return the lesson with its weight, its place in a round and what it takes back; and the tokens it teaches."""
        lessons, tokens = self._lessons, tokens_of(lesson, packed)
        # A message's old label must not make the model doubt its new one.
        replaced = lessons.replaced_by(lesson)
        model = self._without(replaced)
        evidence = model.evidence(*tokens)
        taken_back = []
        if is_rescue := _is_rescue(lesson, evidence, replaced):
            taken_back = [x for x in self._similar(lesson, lessons.observations[SPAM]) if x not in replaced]
            evidence = self._without(replaced + taken_back).evidence(*tokens)

        bounded = self._is_bounded(lesson)
        lesson = replace(lesson, bounded=int(bounded))
        # A model that doubted labels before it knew both classes could talk itself out of learning one.
        trust = _trust(lesson, evidence) if is_ready(*map(len, lessons.teaching)) else 1.0
        trust += (1 - trust) * (tuning.DOUBTED_SPAM_TRUST if lesson.label == SPAM else tuning.DOUBTED_HAM_TRUST)
        need = self._need(lesson, evidence)
        weight = int(UNIT * max(tuning.LEAST_WEIGHT, _most(lesson) * need * trust))
        if bounded and lesson.label == SPAM:
            weight, taught = self._seconded(lesson, tokens, weight, model)
            packed = packed if taught is tokens else pack(taught)
        is_compared = lesson.kind == "report" or is_rescue or (lesson.kind == "observation" and lesson.label == SPAM)
        return replace(
            lesson,
            sketch=lesson.sketch if is_compared else b"",
            weight=weight,
            disputed=int(is_rescue or not weight),
            evicts=pack_numbers(x.id for x in taken_back),
            tokens_crc=zlib.crc32(packed),
            round=lessons.round_for(lesson),
            # By its need, so that a doubted lesson takes as much room as one that is believed.
            cost=max(int(UNIT * max(tuning.LEAST_COST, need)), weight),
        ), packed

    def top_ups(self, cause: Lesson) -> bytes:
        """Add weight to older lessons that the model, having learned `cause`, no longer gets right by their margin."""
        lessons, least = self._lessons, UNIT * tuning.LEAST_WEIGHT
        top_ups: dict[int, int] = {}
        if not all(lessons.teaching):
            return b""
        for turn in range(1, 1 + round(tuning.TOP_UPS)):
            pool = lessons.teaching[(cause.label + turn) % 2]
            lesson = lessons.by_id[pool[zlib.crc32(cause.identity * turn) % len(pool)]]
            room = UNIT * _most(lesson) - lessons.weight(lesson.id)
            if lesson.id == cause.id or lesson.id in top_ups or room < least:
                continue
            evidence = self._classifier.evidence(*tokens_of(lesson, self._tokens(lesson)))
            if (weight := min(UNIT * self._need(lesson, evidence) * _trust(lesson, evidence), room)) >= least:
                top_ups[lesson.id] = int(weight)
        return pack_numbers(number for pair in top_ups.items() for number in pair)

    def was_rescued(self, lesson: Lesson) -> bool:
        """Whether someone has rescued mail like this."""
        return bool(self._similar(lesson, self._lessons.disputed[HAM][-_NEWEST_DISPUTED:]))

    def _need(self, lesson: Lesson, evidence: float) -> float:
        """From 1 to 0, as the model comes to be rightly sure."""
        margin = tuning.PLENTIFUL_MARGIN if self._is_plentiful(lesson) else tuning.MARGIN
        return _logistic(margin - evidence if lesson.label == SPAM else margin + evidence)

    def _is_plentiful(self, lesson: Lesson) -> bool:
        """Observed ham is, and so is spam in a run with no ham. Too little of the other class would push back."""
        if lesson.label == HAM:
            return lesson.kind == "observation"
        (ham, spam), run = self._lessons.teaching, tuning.LESSONS_TO_BE_READY
        return bool(ham) and len(spam) >= run and spam[-run] > ham[-1]

    def _without(self, lessons: list[Lesson]) -> Classifier:
        changes = [
            Supposition(tokens_of(x, self._tokens(x)).values, x.label, -weight)
            for x in lessons
            if (weight := self._lessons.weight(x.id))
        ]
        return self._classifier.supposing(changes) if changes else self._classifier

    def _is_bounded(self, lesson: Lesson) -> bool:
        """The bound protects other people's mail, so it begins when the site can judge that."""
        lessons = self._lessons
        if lesson.is_trapped:
            return True
        if lesson.kind == "administrator" or still_needed(lessons.taught(lesson.label)):
            return False
        return not any(lessons.stands_alone(lesson.teacher, label) for label in (HAM, SPAM))

    def _seconded(self, lesson: Lesson, tokens: Tokens, weight: int, model: Classifier) -> tuple[int, Tokens]:
        """It takes two users to make spam of what others may want.

        That is mail that the site takes for ham, or that links to its sender's own domain as a newsletter does.
        """
        site, may_be_newsletter = model.assess(*tokens), tokens.traits & OWN_LINKS
        if site.is_sure_spam if may_be_newsletter else site.is_spam:
            return weight, tokens
        waiting = self._similar(lesson, self._lessons.disputed[SPAM][-_NEWEST_DISPUTED:])
        alike = [x for x in waiting if not x.is_trapped]
        if not (others := [x for x in alike if x.teacher != lesson.teacher and not lesson.is_trapped]):
            return 0 if alike or may_be_newsletter or site.log_odds < 0 else weight, tokens
        if lesson.kind != "report" or not any(x.kind == "report" for x in others):
            return weight, tokens
        # Unless it is a newsletter, it may be a scam inside a template, so what good mail has is left out.
        taught = tokens if tokens.traits & BULK else only(tokens, ~model.seen_in(HAM, tokens.values))
        for weight in range(UNIT, UNIT * tuning.HALF_A_ROUND + 1, UNIT):
            if model.supposing([Supposition(taught.values, SPAM, weight)]).assess(*tokens).is_sure_spam:
                break
        return weight, taught

    def _similar(self, lesson: Lesson, ids: list[int]) -> list[Lesson]:
        if not (ids and lesson.sketch):
            return []
        others = list(map(self._lessons.by_id.__getitem__, ids))
        sketches = np.frombuffer(b"".join([x.sketch or self._sketch(x) for x in others]), SKETCH)
        near = nearness(sketches, np.frombuffer(lesson.sketch, SKETCH)[0])
        return [others[i] for i in (near > tuning.SIMILAR).nonzero()[0].tolist()]

    def _sketch_from_tokens(self, lesson: Lesson) -> bytes:
        """Format 2 kept none with an observation."""
        return sketch(Reading(sender=lesson.sender), with_fields(tokens_of(lesson, self._tokens(lesson))))


def _is_rescue(lesson: Lesson, evidence: float, replaced: list[Lesson]) -> bool:
    """A person says that this is good mail, and the site's lessons say that it is spam."""
    if lesson.label != HAM or lesson.kind == "observation":
        return False
    return evidence + tuning.STARTING_POINT >= tuning.THRESHOLD or any(x.label == SPAM for x in replaced)


def _most(lesson: Lesson) -> float:
    return tuning.USERS_HAM_WEIGHT if lesson.label == HAM and (lesson.bounded or lesson.kind == "observation") else 1.0


def _trust(lesson: Lesson, evidence: float) -> float:
    """From 1 to 0, as the model comes to contradict the label, which is then more often wrong than the model is."""
    if lesson.label == SPAM:
        return _logistic(tuning.DOUBT + evidence)
    # People keep some spam, so mail that was only kept is doubted if it leans to spam at all.
    return _logistic(-evidence if lesson.kind == "observation" else tuning.DOUBT - evidence)


def _logistic(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)
