"""Why a message got its verdict, in a few true sentences that can be repeated to its reader."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct

from spamd.bayes.classifier import HAM, SPAM
from spamd.bayes.traits import BORROWED_NAME, FORGED, PASSAGE
from spamd.filter.explaining.clues import learned_phrases, shares
from spamd.filter.judge import Judge
from spamd.filter.message import Message
from spamd.filter.rules import RULES
from spamd.learning.history import HistoryRow
from spamd.mail.domains import registered_domain
from spamd.verdict import Envelope, Verdict
from spamd.wording import count_of, listed

_RULE_REASONS = {rule.name: rule.reason for rule in RULES} | {
    "OFF_FOR_SOME": "The filter is switched off for some of its recipients, who share one copy with the rest."
}
_LABELS = {"ham": "good mail", "unsure": "unsure", "spam": "spam"}
_ACTIONS = {"quarantine": "held in the mail server's queue", "reject": "refused"}
_CONTENT = {  # The parts of a message, as `shares` names them. Those that a reader can see come first.
    "text": "its wording",
    "title": "its subject or sender",
    "links": "its links",
    "headers": "the headers that its sender wrote",
    "structure": "its layout and attachments",
}
_PARTS = _CONTENT | {"sender": "who sent it", "personal": "the user's own lessons", "prior": "the starting point"}
_LEANINGS = {"spam": (SPAM,), "ham": (HAM,), "unsure": (SPAM, HAM)}
_KINDS = {HAM: "good mail", SPAM: "spam"}
_MOST_NAMED = 3
_TELLING_POINTS = 0.5


class Case(Struct, frozen=True):
    judge: Judge
    message: Message  # From the record or a lesson, it has no body.
    verdict: Verdict
    envelope: Envelope
    lessons: Sequence[HistoryRow] = ()  # About it or its copies, newest first: those that the caller may know of.
    is_past: bool = False  # The verdict is the one that it got, which today's model and lists may no longer give.
    shadow: bool = False
    knows_origin: bool = True


def reasons(case: Case) -> list[str]:
    """The verdict, what a person can check, and then what the model saw. Where a rule decided, only the rule."""
    tellers = [_verdict, _rule, _lists, _personal, _warnings, _reports, _sender, _links, _resemblance, _phrases, _parts]
    if case.verdict.rule == "NOT_READY":
        tellers = [_verdict, _rule, _lists, _warnings, _reports, _sender, _links]
    elif not case.verdict.rule.startswith("LOOKS_"):
        tellers = [_verdict, _rule, _lists, _reports]
    return [sentence for teller in tellers for sentence in teller(case)]


def gist(case: Case) -> str:
    """The one sentence that is of most use, for a list."""
    suspicions = chain(_warnings(case), _links(case)) if case.verdict.label != "ham" else ()
    return next(chain(_rule(case), _personal(case), suspicions, _resemblance(case)), "")


def _verdict(case: Case) -> Iterator[str]:
    verdict, verb = case.verdict, "was" if case.is_past else "is"
    said = f"spamd {verb} unsure of it" if verdict.label == "unsure" else f"It {verb} {_LABELS[verdict.label]}"
    is_shared = not case.envelope.user and len(case.envelope.recipients) > 1
    whom = "all its recipients" if is_shared else verdict.user or "the site"
    yield f"{said} for {whom}, with {verdict.score:.1f} points. Spam starts at {verdict.required_score:g}."
    if is_shared:
        yield f"They shared one copy, so it got the mildest of their verdicts: that for {verdict.user or 'the site'}."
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
            yield f"It, or a copy, was taught as {words} for {count_of(others, 'other user')}."


def told(lesson: HistoryRow, *, is_same: bool = True) -> str:
    what, label = "it" if is_same else "a copy of it", _LABELS[lesson.label]
    when = time.strftime("on %-d %b %Y at %H:%M %Z", time.localtime(lesson.time))
    if lesson.source == "trap":
        return f"A spam trap caught {what} {when}."
    if lesson.kind == "observation":
        return f"The sweep found {what} filed as {label} by {lesson.user} {when}."
    if not lesson.user:
        return f"The administrator taught {what} as {label} {when}."
    if lesson.source == "console":
        return f"The administrator taught {what} as {label} for {lesson.user} {when}."
    if lesson.source in ("cli", "import"):  # The user may have run the command, or the administrator.
        return f"A command taught {what} as {label} for {lesson.user} {when}."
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
    if (own := shares(case.verdict).get("personal")) and case.verdict.site:
        kind, alone = _KINDS[own > 0], f"Without that, its score would be {case.verdict.site.score:.1f}"
        yield f"It resembles mail that was taught as {kind} for {case.verdict.user}. {alone}."


def _resemblance(case: Case) -> Iterator[str]:
    points, is_like_any = shares(case.verdict), False
    for label in _LEANINGS[case.verdict.label]:
        leaning = {words: points.get(part, 0) * (1 if label == SPAM else -1) for part, words in _CONTENT.items()}
        least = max(_TELLING_POINTS, max(leaning.values()) / 3)
        if alike := [words for words in leaning if leaning[words] >= least]:
            is_like_any = True
            yield f"It resembles the {_KINDS[label]} that was taught here in {listed(alike)}."
    if not is_like_any and case.verdict.label == "unsure":
        yield "It is not much like any mail that was taught here."
    if case.message.scored.tokens.traits & PASSAGE:
        yield "One passage of its text is clearly spam, so the rest of the text was left out of the score."


def _warnings(case: Case) -> Iterator[str]:
    """Signs of forgery, which a reader should hear of whatever the verdict."""
    origin, traits = case.message.reading.origin, case.message.scored.tokens.traits
    if origin.checks.dmarc == "fail" and not origin.vouched:
        asks = " The domain asks for such mail to be refused or held." if traits & FORGED else ""
        yield f"It says that it is from {origin.domain}, but it failed that domain's DMARC check.{asks}"
    if origin.claimed_address:
        yield f"The sender's name shows {origin.claimed_address}, which is not the address that it is from."
    if origin.disguised_link:
        yield "A link that reads as {} leads to {}.".format(*origin.disguised_link)
    if traits & BORROWED_NAME:
        yield "Its sender's name belongs to another address in the good mail here, so the name earned it no trust."


def _sender(case: Case) -> Iterator[str]:
    origin = case.message.reading.origin
    checks, domain = origin.checks, origin.address.rpartition("@")[2]
    if origin.vouched:
        check = "DMARC" if checks.dmarc == "pass" else "DKIM" if origin.vouched in checks.signers else "SPF"
        yield f"{check} vouches that it comes from {origin.vouched}. That shows who sent it, not that it is good."
    elif case.verdict.label == "ham" or not case.knows_origin or checks.dmarc == "fail":
        return
    elif not origin.address:
        named = f", though it names {_some(list(dict.fromkeys(origin.addresses)))}" if origin.addresses else ""
        yield f"It has no single, well-formed From address{named}."
    elif checks.signers:
        yield f"Nothing vouches that it comes from {domain}. It is signed only by {_some(checks.signers)}."
    elif checks.dkim or checks.dmarc:
        yield f"Nothing vouches that it comes from {domain}: it passed neither DKIM nor DMARC."
    else:
        bounces_to = registered_domain(case.envelope.sender.rpartition("@")[2].lower())
        relay = f", though its envelope sender is at {bounces_to}" if bounces_to not in ("", origin.domain) else ""
        yield f"Its From address is {origin.address}{relay}."


def _links(case: Case) -> Iterator[str]:
    """Only the first links are read, so this says where some lead, and never where none do."""
    origin = case.message.reading.origin
    if case.verdict.label != "ham" and (elsewhere := [each for each in origin.link_domains if each != origin.domain]):
        sender = f", but its sender's address is at {origin.domain}" if origin.domain else ""
        yield f"It links to {_some(elsewhere)}{sender}."


def _phrases(case: Case) -> Iterator[str]:
    message, where = case.message, "Phrases in it"
    if not message.raw:
        message, where = case.judge.read(f"Subject: {message.reading.subject}\n\n".encode()), "Phrases in its subject"
    for label in _LEANINGS[case.verdict.label]:
        if phrases := learned_phrases(case.judge, message, label):
            quoted = listed([f"“{phrase}”" for phrase in phrases])
            yield f"{where} that spamd has learned from {_KINDS[label]} here: {quoted}."


def _parts(case: Case) -> Iterator[str]:
    ranked = sorted(shares(case.verdict).items(), key=lambda share: -abs(share[1]))
    telling = [(name, points) for name, points in ranked if abs(points) >= _TELLING_POINTS]
    if parts := [f"{_PARTS.get(name, name)} ({points:+.2f})" for name, points in telling]:
        yield f"Most of its points {'came' if case.is_past else 'come'} from {listed(parts)}."


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return listed([*names[:_MOST_NAMED], count_of(more, "other")] if more > 0 else names)
