"""From a message to its verdict, out of shared memory alone: no disk, no network and no lock."""

import math

from msgspec.structs import replace

from spamd.bayes import tuning
from spamd.bayes.classifier import is_ready
from spamd.bayes.traits import FORGED
from spamd.filter.lists.matching import SenderLists
from spamd.filter.lists.own_mail import OwnMail
from spamd.filter.message import Message, sender_traits
from spamd.filter.rules import Facts, first_rule
from spamd.filter.scoring import score
from spamd.filter.users.correspondence import Correspondence
from spamd.filter.users.names import UserNames
from spamd.filter.users.personal_layer import personal_log_odds
from spamd.filter.users.recipients import Recipients, shared_verdict, within_time
from spamd.learning.shared_memory import Memory, owner_code
from spamd.mail.headers.other_filters import is_flagged_by
from spamd.mail.identity import Identity
from spamd.mail.parsed import Parsed
from spamd.mail.reading import Reading, read
from spamd.record.notes import Entry
from spamd.settings.schema import SPAM_SCORE, Settings
from spamd.store.lesson import SITE, Sample
from spamd.telemetry.faults import attempt
from spamd.tokens.tokenizer import Tokenizer, unpack, with_fields
from spamd.verdict import UNSURE_SCORE, Envelope, SiteScore, Verdict, VerdictLabel


def _rounded(points: float) -> float:
    return math.floor(points * 10) / 10  # Down, so that ham never prints as the threshold.


class Judge:
    def __init__(self, memory: Memory, settings: Settings) -> None:
        self.memory, self.policy = memory, settings.policy
        self.names = UserNames(settings.users)
        self.recipients = Recipients(settings, self.names)
        self.lists = SenderLists(settings.policy, self.recipients.sections, memory.listings)
        self._own_mail = OwnMail(settings.policy.own_networks, self.names.domains)
        self.correspondence = Correspondence(memory, self.names, settings.feedback.correspondent_days)
        self._authserv_ids = frozenset(name.strip().lower() for name in settings.policy.authserv_ids)
        self._tokenizer = Tokenizer(b"")

    def read(self, raw: bytes) -> Message:
        tokenizer, parsed = self._tokenizer_for(self.memory.key[:]), Parsed(raw, self.policy.subject_tag)
        reading = read(raw, self.policy.subject_tag, parsed, self._authserv_ids)
        tokens = tokenizer.tokenize(reading, attempt(sender_traits, reading, tokenizer.key, otherwise=0))
        return Message(raw, parsed, reading, tokenizer, tokens, score(reading, tokens, tokenizer, self.memory))

    def recall(self, kept: Entry | Sample) -> Message:
        """The record keeps more of a message than a lesson does: who sent it, and where its links lead."""
        sample = kept.sample if isinstance(kept, Entry) else kept
        reading = Reading(kept.subject, kept.sender, heading=sample.heading)
        if isinstance(kept, Entry):
            links = b"\n".join(b"//" + host for host in kept.hosts)
            reading = replace(reading, links=links, origin=kept.origin, gtube=kept.verdict.rule == "GTUBE")
        tokenizer, tokens = self._tokenizer_for(sample.key), with_fields(unpack(sample.tokens, sample.sender_traits))
        scored = score(reading, tokens, tokenizer, self.memory)
        known = Identity(sample.identity, sample.fingerprint), sample.sketch, sample.message_id
        return Message(b"", Parsed(b"", ""), reading, tokenizer, tokens, scored, *known)

    def score(self, message: Message) -> None:
        """Score it again, after the model has changed."""
        message.scored = score(message.reading, message.tokens, message.tokenizer, self.memory)

    def is_ready(self, user: str | None = None) -> bool:
        """A model that rests on one user's word judges no other user's mail."""
        sole = self.memory.sole_teachers
        if user and (sole[0] or sole[1]) and set(sole) - {0, owner_code(user)}:
            return False
        return is_ready(*self.memory.taught)

    def is_sure_spam(self, message: Message) -> bool:
        return message.scored.site.is_sure_spam and self.is_ready()

    def verdict(self, message: Message, envelope: Envelope) -> Verdict:
        """Gather the facts for each recipient, and apply the rules to them. The mildest verdict wins."""
        index, origin, claim = self.memory.index, message.reading.origin, None
        if self.correspondence.is_used:
            claim = attempt(self.correspondence.claim, message.parsed.head, origin, otherwise=None)
        reports = index.with_heading(message.reading.heading)  # Only these can be about a copy of it.
        fingerprint = 0 if reports is None else attempt(lambda: message.identity.fingerprint, otherwise=0)
        head, other, is_sure = message.parsed.head, self.policy.other_filter, self.is_sure_spam(message)
        is_flagged = attempt(is_flagged_by, other, head, otherwise=False) if other else False
        started_here = self._own_mail.started_here(head, envelope.client_address)
        verdicts, listed_by_scope = [], dict[str, str]()
        for recipient in within_time(self.recipients.of(envelope)):
            facts, user = Facts(message, envelope, self.policy, recipient.treatment), recipient.user
            facts.listed = attempt(self.lists.rule, origin, envelope, recipient, is_sure, listed_by_scope, otherwise="")
            facts.flagged_by = other if other and is_flagged else ""
            facts.is_own = started_here and (not is_sure or self._own_mail.has_own_sender(origin, recipient))
            if reports is not None:
                facts.users_report = index.reported_label(reports, fingerprint, owner_code(user)) if user else None
                facts.sites_report = index.reported_label(reports, fingerprint, owner_code(SITE))
            if user and claim:
                facts.correspondent = self.correspondence.rule(claim, user)
            verdicts.append(self._verdict(facts, user))
        return shared_verdict(verdicts)

    def _verdict(self, facts: Facts, user: str | None) -> Verdict:
        treatment, site, log_odds = facts.treatment, None, 0.0
        if treatment.enabled:
            facts.is_ready = self.is_ready(user)
            site, log_odds = _site_score(facts), facts.message.scored.site.log_odds
            if user:
                log_odds += attempt(self._personal, facts.message, user, otherwise=0.0)
            facts.points = _rounded(site.points_per_log_odds * log_odds) if facts.is_ready else site.score
        rule, required = first_rule(facts), treatment.required_score
        points = min(max(facts.points, rule.least), rule.most)
        if rule.is_spam:
            points = max(points, required)
        label: VerdictLabel = "ham" if points < UNSURE_SCORE else "unsure" if points < required else "spam"
        action = treatment.action(points) if label == "spam" else "deliver"
        shadow, flagged_by = treatment.shadow, facts.flagged_by
        return Verdict(label, points, rule.name, action, required, log_odds, user, site, "", shadow, flagged_by)

    def _personal(self, message: Message, user: str) -> float:
        if (rows := self.memory.index.of_owner(owner_code(user))) is None:
            return 0.0
        return personal_log_odds(self.memory, rows, message.sketch, message.tokens, message.scored.site)

    def _tokenizer_for(self, key: bytes) -> Tokenizer:
        if key != (tokenizer := self._tokenizer).key:  # A cluster's store can be replaced under a running node.
            tokenizer = self._tokenizer = Tokenizer(key)
        return tokenizer


def _site_score(facts: Facts) -> SiteScore:
    site = facts.message.scored.site
    parts, rate = [*site.fields, site.sender, site.starting_point], SPAM_SCORE / site.threshold
    if facts.is_ready:
        return SiteScore(_rounded(rate * site.log_odds), parts, rate)
    forged = tuning.FORGED_LOG_ODDS if facts.message.tokens.traits & FORGED else 0.0  # This needs no lessons.
    return SiteScore(_rounded(SPAM_SCORE * forged / tuning.THRESHOLD), parts, 0.0)
