"""Why a message got its verdict, in a few true sentences that can be repeated to its reader.

To add a sentence, add a function of the `Case` to `_TELLERS`.
"""

import time
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct

from spamd.bayes.traits import BORROWED_NAME, FORGED, PASSAGE
from spamd.filter.explaining.clues import shares, typical_phrases
from spamd.filter.judge import Judge
from spamd.filter.message import Message
from spamd.filter.rules import RULES
from spamd.learning.history import HistoryRow
from spamd.verdict import Envelope, Verdict
from spamd.wording import count_of, listed

_RULE_REASONS = {rule.name: rule.reason for rule in RULES} | {
    "OFF_FOR_SOME": "The filter is switched off for some of its recipients, who share one copy with the rest."
}
_LABELS = {"ham": "good mail", "unsure": "unsure", "spam": "spam"}
_ACTIONS = {"quarantine": "held in the mail server's queue", "reject": "refused"}
_SOURCES = {"text": "its wording", "title": "its subject and sender", "links": "its links", "sender": "who sent it"}
_ROUTINE = ("headers", "structure", "prior")
_MOST_NAMED = 3
_LEAST_POINTS = 0.05


class Case(Struct, frozen=True):
    judge: Judge
    message: Message  # From the record or a lesson, it has no body.
    verdict: Verdict
    envelope: Envelope
    lessons: Sequence[
        HistoryRow
    ] = ()  # About it or its copies, newest first, and only those that the caller may know of.
    is_past: bool = False  # The verdict is the one that it got, which today's model and lists may no longer give.
    shadow: bool = False
    knows_origin: bool = True


def reasons(case: Case) -> list[str]:
    return [sentence for teller in _TELLERS for sentence in teller(case)]


def gist(case: Case) -> str:
    """The one sentence that says most, for a list."""
    strongest = [f"What counted most was {part}." for part in _ranked_parts(case.verdict)]
    return next(chain(_rule(case), _personal(case), strongest), "")


def _verdict(case: Case) -> Iterator[str]:
    verdict, verb = case.verdict, "was" if case.is_past else "is"
    said = f"spamd {verb} unsure of it" if verdict.label == "unsure" else f"It {verb} {_LABELS[verdict.label]}"
    whom = verdict.user or "the site"
    yield f"{said} for {whom}, with {verdict.score:.1f} points. Spam starts at {verdict.required_score:g}."
    if not case.envelope.user and len(case.envelope.recipients) > 1:
        yield "Its recipients shared one copy, so it got the mildest of their verdicts."
    if case.shadow and case.is_past:
        yield "spamd was only watching, so it did nothing to the message."
    elif action := _ACTIONS.get(verdict.action):
        yield f"At that score, mail is {action}."


def _rule(case: Case) -> Iterator[str]:
    if not (rule := case.verdict.rule).startswith("LOOKS_"):
        yield _RULE_REASONS.get(rule, f"The rule {rule} decided.")
    elif case.verdict.flagged_by and case.verdict.label == "ham":
        yield "The site's other filter called it spam, but spamd is sure that it is good."


def _lists(case: Case) -> Iterator[str]:
    lists, origin = case.judge.lists, case.message.reading.origin
    recipient = next((each for each in case.judge.recipients.of(case.envelope) if each.user == case.verdict.user), None)
    if recipient and case.knows_origin:
        rule = case.verdict.rule if case.verdict.rule in ("ALLOWED", "DENIED") else ""
        is_sure_spam = case.judge.is_sure_spam(case.message)
        if not case.is_past or lists.rule(origin, case.envelope, recipient, is_sure_spam, {}) == rule:
            yield from lists.reasons(origin, case.envelope, recipient, is_sure_spam)


def _reports(case: Case) -> Iterator[str]:
    """Each user's latest report, or else observation. For one user, the others are counted and not named."""
    ranked = sorted(case.lessons, key=lambda lesson: (lesson.kind != "observation", lesson.id))
    latest = list({lesson.user: lesson for lesson in ranked}.values())
    latest.sort(key=lambda lesson: (lesson.user != case.verdict.user, bool(lesson.user), -lesson.id))
    reader = case.verdict.user if case.envelope.user or len(case.envelope.recipients) == 1 else None
    named = [lesson for lesson in latest if not reader or lesson.user in (reader, "")][:_MOST_NAMED]
    for lesson in named:
        yield told(lesson, is_same=lesson.identity == case.message.identity.message.hex())
    for label, words in _LABELS.items():
        if others := sum(lesson.label == label for lesson in latest if lesson not in named):
            yield f"{count_of(others, 'other user')} treated it, or a copy, as {words}."


def told(lesson: HistoryRow, *, is_same: bool = True) -> str:
    what, label = "it" if is_same else "a copy of it", _LABELS[lesson.label]
    when = time.strftime("on %-d %b %Y at %H:%M %Z", time.localtime(lesson.time))
    if lesson.source == "trap":
        return f"A spam trap caught {what} {when}."
    if lesson.kind == "observation":
        return f"The sweep found {what} filed as {label} by {lesson.user} {when}."
    if not lesson.user:
        return f"The administrator taught {what} as {label} {when}."
    return f"The user {lesson.user} reported {what} as {label} {when}."


def standing(lesson: HistoryRow) -> str:
    if lesson.state == "relabelled":
        return "A later lesson about the same message has replaced this one."
    if lesson.state == "evicted":
        return "This lesson has made room for newer ones, and no longer counts."
    if lesson.personal:
        scope = "is only kept" if lesson.kind == "observation" else f"counts for {lesson.user} alone"
        return f"This lesson {scope}, since it takes more than one person's word to move the site that far."
    return f"In the site's shared model this lesson weighs {lesson.weight:g}, where one that surprised spamd weighs 1."


def _personal(case: Case) -> Iterator[str]:
    if abs(own := shares(case.verdict).get("personal", 0)) >= _LEAST_POINTS:
        label, effect = ("spam", "adds") if own > 0 else ("good mail", "takes off")
        yield f"It resembles what {case.verdict.user} taught as {label}, which {effect} {abs(own):.1f} points for them."


def _site(case: Case) -> Iterator[str]:
    verdict = case.verdict
    if not (verdict.site and verdict.site.points_per_log_odds):
        return
    if abs(verdict.site.score - verdict.score) > 2 * _LEAST_POINTS:
        yield f"The site's shared model alone {'gave' if case.is_past else 'gives'} it {verdict.site.score:.1f} points."
    elif verdict.user:
        yield f"The site's shared model {'gave' if case.is_past else 'gives'} it the same score."


def _traits(case: Case) -> Iterator[str]:
    traits = case.message.scored.tokens.traits
    if traits & PASSAGE:
        yield "One passage of its text is clearly spam, so the rest of the text was left out of the score."
    if traits & BORROWED_NAME:
        yield "Its sender's name belongs to another address in the good mail here, so the name earned it no trust."
    if case.knows_origin and traits & FORGED:
        yield "Its sender's domain asks for mail that fails DMARC to be refused or held, which counts against it."


def _sender(case: Case) -> Iterator[str]:
    if not case.knows_origin:
        return
    origin = case.message.reading.origin
    checks, domain = origin.checks, origin.address.rpartition("@")[2]
    if not origin.address:
        yield "It has no single, well-formed From address, so nothing can vouch for its sender."
    elif origin.vouched:
        check = "DMARC" if checks.dmarc == "pass" else "DKIM" if origin.vouched in checks.signers else "SPF"
        yield f"{check} vouches that it comes from {origin.vouched}. That shows who sent it, not that it is good."
    elif checks.dmarc == "fail":
        yield f"It says that it is from {domain}, but it failed that domain's DMARC check."
    elif checks.signers:
        yield f"Nothing vouches that it comes from {domain}. It is signed only by {_some(checks.signers)}."
    elif checks.dkim or checks.dmarc:
        yield f"Nothing vouches that it comes from {domain}: it passed neither DKIM nor DMARC."
    else:
        yield f"Nothing vouches that it comes from {domain}: spamd has no DKIM or DMARC result that it can trust."
    if origin.claimed_address:
        yield f"The sender's name shows {origin.claimed_address}, which is not the address that it is from."


def _links(case: Case) -> Iterator[str]:
    origin = case.message.reading.origin
    elsewhere = [domain for domain in origin.link_domains if domain != origin.domain]
    if origin.own_links == "all":
        yield f"Its links lead to the sender's own domain, {origin.domain}."
    elif origin.own_links == "some":
        yield f"Its links lead to the sender's own domain, and to {_some(elsewhere)}."
    elif elsewhere:
        yield f"Its links lead to {_some(elsewhere)}{', not to the domain of the sender' if origin.domain else ''}."
    if origin.disguised_link:
        yield "A link that reads as {} leads to {}.".format(*origin.disguised_link)


def _phrases(case: Case) -> Iterator[str]:
    message, where = case.message, "Phrases in it"
    if not message.raw:
        message, where = case.judge.read(f"Subject: {message.reading.subject}\n\n".encode()), "Words in its subject"
    if case.judge.is_ready(case.verdict.user):
        leanings = {"spam": (1,), "ham": (-1,), "unsure": (1, -1)}[case.verdict.label]
        for leaning in leanings:
            if phrases := typical_phrases(case.judge, message, leaning):
                quoted = listed([f"“{phrase}”" for phrase in phrases])
                yield f"{where} that are typical of {'spam' if leaning > 0 else 'good mail'} here: {quoted}."


def _parts(case: Case) -> Iterator[str]:
    if parts := _ranked_parts(case.verdict):
        yield f"The shared model's points {'came' if case.is_past else 'come'} from {listed(parts)}."


def _ranked_parts(verdict: Verdict) -> list[str]:
    points = shares(verdict)
    parts = {words: points.get(name, 0) for name, words in _SOURCES.items()}
    parts["its markup and routine headers"] = sum(points.get(name, 0) for name in _ROUTINE)
    ranked = sorted(parts.items(), key=lambda part: -abs(part[1]))
    return [f"{words} ({value:+.1f})" for words, value in ranked if abs(value) >= _LEAST_POINTS]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return listed([*names[:_MOST_NAMED], count_of(more, "other")] if more > 0 else names)


_TELLERS = (_verdict, _rule, _lists, _reports, _personal, _site, _traits, _sender, _links, _phrases, _parts)
