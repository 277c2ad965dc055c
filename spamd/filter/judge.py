"""From a message to its verdict, out of shared memory alone: no disk, no network and no lock."""

import math
from collections.abc import Collection

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd.bayes.classifier import SPAM, is_ready, spam_threshold
from spamd.filter.lists import SenderLists
from spamd.filter.personal import personal_log_odds
from spamd.filter.recipients import Recipient, Recipients, shared_verdict, within_time
from spamd.filter.users import UserNames
from spamd.filter.verdict import UNSURE_SCORE, Envelope, SiteScore, Verdict, VerdictLabel
from spamd.learning.shared_memory import Memory, owner_code
from spamd.mail.identity import Identity, heading_key, identify
from spamd.mail.parsed import Parsed
from spamd.mail.reading import Reading, read
from spamd.settings.schema import SPAM_SCORE, Settings
from spamd.store.lesson import SHOWN_CHARACTERS, SITE, Sample
from spamd.telemetry.faults import attempt
from spamd.tokens import tokenizer as packing
from spamd.tokens.sketch import sketch
from spamd.tokens.tokenizer import Tokenizer, Tokens

_FIXED_SCORES = {"GTUBE": 1000.0, "DENIED": 100.0, "ALLOWED": -100.0}
_ALWAYS_SPAM = {"GTUBE", "DENIED", "REPORTED_SPAM"}  # However high the required score is.
_SITE_OWNER = owner_code(SITE)


class Message:
    """A message that has been read. What few scans need is worked out only when asked for."""

    _identity: Identity | None = None
    _sketch = b""

    def __init__(
        self, raw: bytes, subject_tag: str, key: bytes, tokenizer: Tokenizer, authserv_ids: Collection[str] = ()
    ) -> None:
        self.raw, self._subject_tag, self._key, self.tokenizer = raw, subject_tag, key, tokenizer
        self.parsed = Parsed(raw, subject_tag)
        self.reading: Reading = read(raw, subject_tag, self.parsed, authserv_ids)
        self.tokens: Tokens = tokenizer.tokenize(self.reading)

    # Not cached_property, whose one lock for all instances would make small messages wait for a large one.
    @property
    def identity(self) -> Identity:
        self._identity = self._identity or identify(self.raw, self._subject_tag, self.parsed)
        return self._identity

    @property
    def sketch(self) -> bytes:
        self._sketch = self._sketch or sketch(self.reading, self.tokens)
        return self._sketch

    def sample(self, *, personal: bool = True) -> Sample:
        identity, sketched = self.identity, self.sketch if personal else b""
        heading, tokens = heading_key(self.reading), packing.pack(self.tokens)
        message_id = self.parsed.head.value(b"message-id").decode(errors="replace")
        shown = [text[:SHOWN_CHARACTERS] for text in (self.reading.sender, self.reading.subject, message_id)]
        return Sample(self._key, identity.message, identity.fingerprint, heading, sketched, tokens, *shown)


class Scale(Struct):
    threshold: float  # The log-odds that are worth SPAM_SCORE points.
    ready: bool

    def points(self, log_odds: float) -> float:
        return SPAM_SCORE * log_odds / self.threshold if self.ready else 0.0


def _rounded(points: float) -> float:
    return math.floor(points * 10) / 10  # Down, so that ham never prints as the threshold.


class _Scan(Struct):
    """What is worked out once for all of a message's recipients."""

    message: Message
    site: float  # The site's log-odds.
    site_score: SiteScore
    scale: Scale
    namesakes: NDArray[np.intp] | None  # The lessons with the same subject and sender.
    is_guest: bool


class Judge:
    def __init__(self, memory: Memory, settings: Settings) -> None:
        self.memory, self.policy = memory, settings.policy
        self.names = UserNames(settings.users)
        self.recipients = Recipients(settings, self.names)
        self.lists = SenderLists(settings.policy, self.recipients.sections, memory.listings)
        self._authserv_ids = frozenset(name.strip().lower() for name in settings.policy.authserv_ids)
        self._keyed = b"", Tokenizer(b"")

    def read(self, raw: bytes) -> Message:
        key = self.memory.key[:]
        if key != self._keyed[0]:  # A cluster's store can be replaced under a running node.
            self._keyed = key, Tokenizer(key)
        return Message(raw, self.policy.subject_tag, *self._keyed, self._authserv_ids)

    def scale(self) -> Scale:
        ham, spam = self.memory.taught
        return Scale(spam_threshold(ham, spam), is_ready(ham, spam))

    def verdict(self, message: Message, envelope: Envelope) -> Verdict:
        classifier, (values, bounds, traits) = self.memory.classifier, message.tokens
        parts = [*classifier.field_log_odds(values, bounds), classifier.trait_log_odds(traits)]
        site, scale = sum(parts), self.scale()
        site_score = SiteScore(_rounded(scale.points(site)), parts, scale.points(1))
        namesakes = self.memory.index.with_heading(heading_key(message.reading))
        scan = _Scan(message, site, site_score, scale, namesakes, envelope.is_guest)
        origin, verdicts, known = message.reading.origin, [], dict[str, str]()
        for recipient in within_time(self.recipients.of(envelope)):
            listed = attempt(self.lists.rule, origin, envelope, recipient, known, otherwise="")
            verdicts.append(self._verdict(scan, recipient, listed))
        return shared_verdict(verdicts)

    def _verdict(self, scan: _Scan, recipient: Recipient, listed: str | None) -> Verdict:
        treatment = recipient.treatment
        required = treatment.required_score
        if not treatment.enabled:
            return Verdict("unsure", 0.0, 0.0, "SWITCHED_OFF", "deliver", required, recipient.user)
        score, log_odds, rule = self._score(scan, recipient.user, listed)
        score = _rounded(score)
        if rule in _ALWAYS_SPAM:
            score = max(score, required)
        label: VerdictLabel = "ham" if score < UNSURE_SCORE else "unsure" if score < required else "spam"
        action = treatment.action(score) if label == "spam" and not self.policy.shadow else "deliver"
        rule = rule or f"LOOKS_{label.upper()}"
        return Verdict(label, score, log_odds, rule, action, required, recipient.user, scan.site_score)

    def _personal(self, message: Message, user: str, site: float) -> float:
        rows = self.memory.index.of_owner(owner_code(user))
        if rows is None:
            return 0.0
        return personal_log_odds(self.memory.index, rows, message.sketch, site, self.scale().threshold)

    def _score(self, scan: _Scan, user: str | None, listed: str | None) -> tuple[float, float, str]:
        """Return one user's points and log-odds, and the rule if one overrides the classifier."""
        index, message, log_odds, scale = self.memory.index, scan.message, scan.site, scan.scale
        if user:
            log_odds += attempt(self._personal, message, user, log_odds, otherwise=0.0)
        if message.reading.gtube:
            return _FIXED_SCORES["GTUBE"], log_odds, "GTUBE"
        reported = None
        if (candidates := scan.namesakes) is not None:
            fingerprint = attempt(lambda: message.identity.fingerprint, otherwise=0)
            if user:
                reported = index.reported_label(candidates, fingerprint, owner_code(user))
            if reported is None and not listed:
                reported = index.reported_label(candidates, fingerprint, _SITE_OWNER)
                # The rule would confirm a guess at someone's good mail, so a guest sees it only where it saves that.
                if scan.is_guest and reported != SPAM and scale.points(log_odds) < UNSURE_SCORE:
                    reported = None
        points = scale.points(log_odds)
        if reported == SPAM:
            return points, log_odds, "REPORTED_SPAM"
        if reported is not None:
            return min(points, -SPAM_SCORE), log_odds, "REPORTED_HAM"
        if listed:
            return _FIXED_SCORES[listed], log_odds, listed
        return points, log_odds, "" if scale.ready else "NOT_READY"
