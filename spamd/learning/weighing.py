"""Decide what a new lesson adds to the site's model, and the top-ups that it gives to older ones."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from msgspec.structs import replace

from spamd.bayes import weighting
from spamd.bayes.classifier import is_ready, still_needed
from spamd.bayes.traits import OWN_LINKS
from spamd.bayes.weighting import HAM, LEAST_WEIGHT, SPAM, UNIT
from spamd.learning.held_lesson import Held, is_trapped
from spamd.learning.model import Model, tokens_of
from spamd.learning.rounds import HALF_A_ROUND, LEAST_COST
from spamd.store.lesson import Kind, Lesson, pack_numbers
from spamd.tokens.sketch import SKETCH, nearness, similarity
from spamd.tokens.tokenizer import Tokens

# The more a lesson moves the model, the more of the older ones are checked.
_LEAST_REHEARSALS, _REHEARSALS_PER_UNIT = 2, 8
_LEAST_TOP_UP = UNIT // 50

_SAME_CAMPAIGN = 0.55
_NEWEST_UNSECONDED = 2000
_CLEARLY_CAUGHT = 1.5  # Past the threshold, so that the campaign's other copies are too.


def _standing(kind: Kind, bounded: int) -> weighting.Standing:
    return "observed" if kind == "observation" else "reported" if bounded else "taught"


class Weighing:
    def __init__(self, model: Model, tokens: Callable[[Held], bytes]) -> None:
        self._lessons, self._classifier, self._tokens = model.lessons, model.memory.classifier, tokens

    def weigh(self, lesson: Lesson, packed: bytes) -> Lesson:
        """Return the lesson with its weight and its place in a round."""
        if not (replaced := self._lessons.replaced_by(lesson)):
            return self._weighed(lesson, tokens_of(lesson, packed))
        with ExitStack() as without:  # A message's old label must not make the model doubt its new one.
            for old in replaced:
                if held := self._lessons.weight(old.id):
                    without.enter_context(self._supposing(tokens_of(old, self._tokens(old)), old.label, -held))
            return self._weighed(lesson, tokens_of(lesson, packed))

    def rehearse(self, cause: Lesson) -> bytes:
        """Top up older lessons that the model, having learned `cause`, no longer gets right."""
        lessons = self._lessons
        top_ups: dict[int, int] = {}
        if not all(lessons.teaching):
            return b""
        for turn in range(1, 1 + _LEAST_REHEARSALS + _REHEARSALS_PER_UNIT * min(cause.weight, UNIT) // UNIT):
            pool = lessons.teaching[label := (cause.label + turn) % 2]
            lesson = lessons.by_id[pool[zlib.crc32(cause.identity * turn) % len(pool)]]
            rule = weighting.AGAIN[_standing(lesson.kind, lesson.bounded)][label]
            headroom = rule.most - lessons.weight(lesson.id)
            if lesson.id == cause.id or lesson.id in top_ups or headroom < _LEAST_TOP_UP:
                continue
            agreement = self._agreement(tokens_of(lesson, self._tokens(lesson)), label)
            if (weight := min(int(UNIT * rule.need(agreement) * rule.trust(agreement)), headroom)) >= _LEAST_TOP_UP:
                top_ups[lesson.id] = weight
        return pack_numbers(number for pair in top_ups.items() for number in pair)

    def _weighed(self, lesson: Lesson, tokens: Tokens) -> Lesson:
        lessons, label = self._lessons, lesson.label
        bounded = self._is_bounded(lesson)
        rule = weighting.FIRST[_standing(lesson.kind, bounded)][label]
        need = rule.need(agreement := self._agreement(tokens, label))
        # A model that doubted labels before it knew both classes could talk itself out of learning one.
        trust = rule.trust(agreement) if is_ready(*map(len, lessons.teaching)) else 1.0
        weight = max(LEAST_WEIGHT, int(rule.most * need * trust))
        if bounded and label == SPAM:
            weight = self._seconded(lesson, tokens, weight)
        return replace(
            lesson,
            sketch=lesson.sketch if lesson.kind == "report" or not (weight or is_trapped(lesson)) else b"",
            weight=weight,
            disputed=int(not weight),
            round=lessons.rounds.next_round(label, lesson.time),
            # By its need, so that a doubted lesson takes as much room as one that is believed.
            cost=max(LEAST_COST, int(UNIT * need), weight),
            bounded=int(bounded),
        )

    def _is_bounded(self, lesson: Lesson) -> bool:
        """The bound protects other people's mail, so it begins when the site can judge that."""
        lessons = self._lessons
        if is_trapped(lesson):
            return True
        if lesson.kind == "administrator" or still_needed(lessons.taught(lesson.label)):
            return False
        return not any(lessons.stands_alone(lesson.teacher, label) for label in (HAM, SPAM))

    def _seconded(self, lesson: Lesson, tokens: Tokens, weight: int) -> int:
        """It takes two users to make spam of what others may want.

        That is mail that the site takes for ham, or that links to its sender's own domain as a newsletter does.
        """
        site, is_open = self._classifier.assess(*tokens), tokens.traits & OWN_LINKS
        if site.log_odds >= site.threshold + (_CLEARLY_CAUGHT if is_open else 0):
            return weight
        alike = self._unseconded_like(lesson)
        if not (others := [x for x in alike if x.teacher != lesson.teacher and not is_trapped(lesson)]):
            return 0 if alike or is_open or site.log_odds < 0 else weight
        if lesson.kind == "report" and any(x.kind == "report" for x in others):
            for weight in range(UNIT, HALF_A_ROUND + 1, UNIT):
                with self._supposing(tokens, SPAM, weight):
                    site = self._classifier.assess(*tokens)
                if site.log_odds >= site.threshold + _CLEARLY_CAUGHT:
                    break
        return weight

    def _unseconded_like(self, lesson: Lesson) -> list[Held]:
        waiting = [self._lessons.by_id[i] for i in self._lessons.unseconded[-_NEWEST_UNSECONDED:]]
        if not (waiting and lesson.sketch):
            return []
        theirs = np.frombuffer(b"".join([x.sketch for x in waiting]), SKETCH)
        [own] = np.frombuffer(lesson.sketch, SKETCH)
        same_sender = (theirs["sender"] == own["sender"]) & bool(own["sender"])
        near = nearness(similarity(theirs["sample"], own["sample"]), same_sender)
        return [waiting[i] for i in (near > _SAME_CAMPAIGN).nonzero()[0].tolist()]

    def _agreement(self, tokens: Tokens, label: int) -> float:
        evidence = self._classifier.evidence(*tokens)
        return evidence if label == SPAM else -evidence

    @contextmanager
    def _supposing(self, tokens: Tokens, label: int, weight: int) -> Iterator[None]:
        self._classifier.add(tokens.values, label, weight, tokens.traits)
        try:
            yield
        finally:
            self._classifier.add(tokens.values, label, -weight, tokens.traits)
