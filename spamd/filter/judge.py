"""From a message to its verdict, out of shared memory alone: no disk, no network and no lock."""

import math
from collections.abc import Collection

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd.bayes import tuning
from spamd.bayes.classifier import SPAM, Assessment, is_ready
from spamd.bayes.traits import FORGED
from spamd.filter.lists.matching import SenderLists
from spamd.filter.scoring import Scored, score
from spamd.filter.sender_traits import sender_traits
from spamd.filter.users.correspondence import Claim, Correspondence
from spamd.filter.users.names import UserNames
from spamd.filter.users.personal_layer import personal_log_odds
from spamd.filter.users.recipients import Recipient, Recipients, shared_verdict, within_time
from spamd.filter.verdict import UNSURE_SCORE, Envelope, SiteScore, Verdict, VerdictLabel
from spamd.learning.shared_memory import Memory, owner_code
from spamd.mail.identity import Identity, identify
from spamd.mail.parsed import Parsed
from spamd.mail.reading import Reading, read
from spamd.settings.schema import SPAM_SCORE, Settings
from spamd.store.lesson import SHOWN_CHARACTERS, SITE, Sample
from spamd.telemetry.faults import attempt
from spamd.tokens import tokenizer as packing
from spamd.tokens.sketch import sketch
from spamd.tokens.tokenizer import Tokenizer

_FIXED_SCORES = {"GTUBE": 1000.0, "DENIED": 100.0, "ALLOWED": -100.0}
_ALWAYS_SPAM = {"GTUBE", "DENIED", "REPORTED_SPAM"}  # However high the required score is.
_SITE_OWNER = owner_code(SITE)


class Message:
    """A message that has been read. What few scans need is worked out only when asked for."""

    scored: Scored  # As the judge last found it. A lesson teaches the tokens that were scored.
    _identity: Identity | None = None
    _sketch = b""

    def __init__(
        self,
        raw: bytes,
        subject_tag: str,
        key: bytes,
        tokenizer: Tokenizer,
        authserv_ids: Collection[str] = (),
    ) -> None:
        self.raw, self._subject_tag, self._key, self.tokenizer = raw, subject_tag, key, tokenizer
        self.parsed = Parsed(raw, subject_tag)
        self.reading: Reading = read(raw, subject_tag, self.parsed, authserv_ids)
        self.tokens = tokenizer.tokenize(self.reading, attempt(sender_traits, self.reading, key, otherwise=0))

    # Not cached_property, whose one lock for all instances would make small messages wait for a large one.
    @property
    def identity(self) -> Identity:
        self._identity = self._identity or identify(self.raw, self._subject_tag, self.parsed)
        return self._identity

    @property
    def sketch(self) -> bytes:
        self._sketch = self._sketch or sketch(self.reading, self.tokens)
        return self._sketch

    def sample(self, *, with_sketch: bool = True) -> Sample:
        identity, sketched = self.identity, self.sketch if with_sketch else b""
        heading, tokens = self.reading.heading, packing.pack(self.scored.tokens)
        message_id = self.parsed.head.value(b"message-id").decode(errors="replace")
        return Sample(
            self._key,
            identity.message,
            identity.fingerprint,
            heading,
            sketched,
            tokens,
            self.reading.sender[:SHOWN_CHARACTERS],
            self.reading.subject[:SHOWN_CHARACTERS],
            message_id[:SHOWN_CHARACTERS],
            self.scored.tokens.traits,
        )


def _rounded(points: float) -> float:
    return math.floor(points * 10) / 10  # Down, so that ham never prints as the threshold.


class _Scan(Struct):
    """What is worked out once for all of a message's recipients."""

    message: Message
    site: Assessment
    site_score: SiteScore
    namesakes: NDArray[np.intp] | None  # The lessons with the same subject and sender.
    is_guest: bool
    claim: Claim | None = None  # To come from someone whom a user wrote to.


class Judge:
    def __init__(self, memory: Memory, settings: Settings) -> None:
        self.memory, self.policy = memory, settings.policy
        self.names = UserNames(settings.users)
        self.recipients = Recipients(settings, self.names)
        self.lists = SenderLists(settings.policy, self.recipients.sections, memory.listings)
        self.correspondence = Correspondence(memory, self.names, settings.feedback.correspondent_days)
        self._authserv_ids = frozenset(name.strip().lower() for name in settings.policy.authserv_ids)
        self._keyed = b"", Tokenizer(b"")

    def read(self, raw: bytes) -> Message:
        key = self.memory.key[:]
        if key != self._keyed[0]:  # A cluster's store can be replaced under a running node.
            self._keyed = key, Tokenizer(key)
        message = Message(raw, self.policy.subject_tag, *self._keyed, self._authserv_ids)
        self.score(message)
        return message

    def score(self, message: Message) -> None:
        """`read` does this. Do it again for a message that is judged after the model has changed."""
        message.scored = score(message.reading, message.tokens, self._keyed[1], self.memory)

    def is_ready(self, user: str | None = None) -> bool:
        """A model that rests on one user's word judges no other user's mail."""
        sole = self.memory.sole_teachers
        if user and (sole[0] or sole[1]) and set(sole) - {0, owner_code(user)}:
            return False
        return is_ready(*self.memory.taught)

    def verdict(self, message: Message, envelope: Envelope) -> Verdict:
        site = message.scored.site
        rate = SPAM_SCORE / site.threshold
        site_score = SiteScore(_rounded(rate * site.log_odds), [*site.fields, site.sender, site.starting_point], rate)
        namesakes = self.memory.index.with_heading(message.reading.heading)
        scan = _Scan(message, site, site_score, namesakes, envelope.is_guest)
        if self.correspondence.is_used:
            scan.claim = attempt(self.correspondence.claim, message.parsed.head, message.reading.origin, otherwise=None)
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
        site = scan.site_score
        if not self.is_ready(recipient.user):
            forged = tuning.FORGED_LOG_ODDS if scan.message.tokens.traits & FORGED else 0.0  # It needs no lessons.
            site = SiteScore(_rounded(SPAM_SCORE * forged / tuning.THRESHOLD), site.parts, 0.0)
        score, log_odds, rule = self._score(scan, site, recipient, listed)
        score = _rounded(score)
        if rule in _ALWAYS_SPAM:
            score = max(score, required)
        label: VerdictLabel = "ham" if score < UNSURE_SCORE else "unsure" if score < required else "spam"
        action = treatment.action(score) if label == "spam" and not self.policy.shadow else "deliver"
        rule = rule or f"LOOKS_{label.upper()}"
        return Verdict(label, score, log_odds, rule, action, required, recipient.user, site)

    def _personal(self, message: Message, user: str, site: Assessment) -> float:
        rows = self.memory.index.of_owner(owner_code(user))
        if rows is None:
            return 0.0
        return personal_log_odds(self.memory, rows, message.sketch, message.tokens, site)

    def _score(
        self, scan: _Scan, site: SiteScore, recipient: Recipient, listed: str | None
    ) -> tuple[float, float, str]:
        """Return one user's points and log-odds, and the rule if one overrides the classifier."""
        index, message, user, log_odds = self.memory.index, scan.message, recipient.user, scan.site.log_odds
        if user:
            log_odds += attempt(self._personal, message, user, scan.site, otherwise=0.0)
        points = site.points_per_log_odds * log_odds if site.points_per_log_odds else site.score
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
                if scan.is_guest and reported != SPAM and points < recipient.treatment.required_score:
                    reported = None
        if reported == SPAM:
            return points, log_odds, "REPORTED_SPAM"
        if reported is not None:
            return min(points, -SPAM_SCORE), log_odds, "REPORTED_HAM"
        if listed:
            return _FIXED_SCORES[listed], log_odds, listed
        if user and scan.claim and (known := self.correspondence.rule(scan.claim, user, lambda: message.sketch)):
            return min(points, -SPAM_SCORE), log_odds, known
        return points, log_odds, "" if site.points_per_log_odds else "NOT_READY"
