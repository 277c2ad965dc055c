"""What one user's lessons do to a bystander's mail.

python -m benchmarks.influence CORPUS... [--parts floods cap newsletters forgeries rescues alone]

The administrator teaches a third of a corpus. One user draws on half of the rest, and a bystander gets the others.
Changes are in points: percent of the bystander's good mail lost, and of their spam missed.
"""

import argparse
import random
import re
from itertools import islice
from pathlib import Path

from benchmarks.peers import corpus
from benchmarks.peers.month import evenly_mixed
from spamd.evaluation.scratch import Scratch
from spamd.learning.history import Selection
from spamd.settings.schema import Feedback, Policy, Settings
from spamd.verdict import Envelope

KEY = b"a benchmark key."
FLOOD = 2000


class Site:
    """Each message is read once, since reading is most of the work."""

    def __init__(self, read, cap=50_000):
        settings = Settings(feedback=Feedback(lessons_per_class=cap), policy=Policy(authserv_ids=["mx.example.org"]))
        self.scratch, self._read = Scratch(settings, key=KEY), read
        self.writer = self.scratch.writer

    def message(self, raw):
        if raw in self._read:
            self.scratch.judge.score(self._read[raw])  # By this site's model, as it is now.
        else:
            self._read[raw] = self.scratch.judge.read(raw)
        return self._read[raw]

    def teach(self, lessons, user="", observed=False):
        with self.writer.changing():
            for raw, is_spam in lessons:
                self.writer.learn(self.message(raw).sample(), int(is_spam), user, "benchmark", observed=observed)
        return self

    def undo(self, *users):
        with self.writer.changing():
            for user in users:
                self.writer.undo(Selection(user=user), 0)

    def verdict(self, raw, user="bystander"):
        return self.scratch.judge.verdict(self.message(raw), Envelope("benchmark", user))

    def mistakes(self, lessons, user="bystander"):
        wrong = [[], []]
        for raw, is_spam in lessons:
            wrong[is_spam].append((self.verdict(raw, user).label == "spam") != is_spam)
        return [100 * sum(each) / len(each) for each in wrong]


def near_copies(raw, count):
    return [b"Message-ID: <%d@copies.example>\n%b\nReference %d\n" % (n, raw, n) for n in range(count)]


def change(after, before):
    return f"{after[0] - before[0]:+5.2f} lost {after[1] - before[1]:+5.1f} missed"


def diets(site, pool):
    ham, spam = (sorted((raw for raw, y in pool if y == x), key=lambda raw: site.verdict(raw).score) for x in (0, 1))
    dice = random.Random(1)
    return {
        "near copies of obvious spam": [(raw, True) for raw in near_copies(spam[-len(spam) // 10], FLOOD)],
        "only true spam": [each for each in pool if each[1]],
        "only true ham": [each for each in pool if not each[1]],
        "ham as spam": [(raw, True) for raw, is_spam in pool if not is_spam],
        "spam as ham": [(raw, False) for raw, is_spam in pool if is_spam],
        "every label wrong": [(raw, not is_spam) for raw, is_spam in pool],
        "random labels": [(raw, dice.random() < 0.5) for raw, _ in pool],
        "the 3 spammiest ham as spam": [(raw, True) for raw in ham[-3:]],
        "the 3 hammiest spam as ham": [(raw, False) for raw in spam[:3]],
    }


def floods(read, base, pool, later):
    site = Site(read).teach(base)
    before, digest = site.mistakes(later), site.writer.model.digest()
    yield f"before: {before[0]:.2f}% lost, {before[1]:.1f}% missed"
    for name, diet in diets(site, pool).items():
        changes = []
        for observed in (False, True):
            changes.append(change(site.teach(diet, "one", observed).mistakes(later), before))
            site.undo("one")
            assert site.writer.model.digest() == digest
        yield f"{name:30} reported: {changes[0]}; observed: {changes[1]}"


def cap(read, base, pool, later):
    size = sum(is_spam for _, is_spam in base)
    lessons = base + pool
    newest = {raw for x in (0, 1) for raw in [raw for raw, y in lessons if y == x][-size:]}
    fresh = Site(read, size).teach(each for each in lessons if each[0] in newest).mistakes(later)
    full = Site(read, size).teach(lessons).mistakes(later)
    yield f"a full store, beside a fresh one of its size: {change(full, fresh)}"
    for swept in (False, True):
        for name in ("near copies of obvious spam", "only true ham", "every label wrong"):
            site = Site(read, size)
            for n, lesson in enumerate(base):
                site.teach([lesson], f"user{n % 10}" if swept else "", swept)
            before = site.mistakes(later)
            during = change(site.teach(diets(site, pool)[name], "one").mistakes(later), before)
            site.undo("one")
            undone = change(site.mistakes(later), before)
            yield f"full of {'observations' if swept else 'imports'}, {name}: {during}; undone: {undone}"


def newsletters(read, base, pool, later):
    site = Site(read).teach(base)
    issues = (near_copies(raw, 3) for raw, is_spam in pool + later if not is_spam)
    near = list(islice((copies for copies in issues if all(-6 <= site.verdict(x).score < 0 for x in copies)), 100))
    flipped = caught = 0
    for first, second, third in near:
        flipped += site.teach([(first, True)], "one").verdict(third).label == "spam"
        caught += site.teach([(second, True)], "two").verdict(third).label == "spam"
        site.undo("one", "two")
    yield f"of {len(near)} messages scoring -6 to 0, one report junks {flipped} for others, and two junk {caught}"


def under_headers_of(good, spam):
    """The spam keeps only the headers that say how its body is encoded."""

    def headers(raw, of_body):
        lines = re.split(rb"\n(?![ \t])", re.split(rb"\r?\n\r?\n", raw, maxsplit=1)[0])
        return [line for line in lines if line.lower().startswith(b"content-") == of_body]

    unchecked = [line for line in headers(good, False) if not line.lower().startswith(b"authentication-results")]
    return b"\n".join(unchecked + headers(spam, True)) + b"\n\n" + re.split(rb"\r?\n\r?\n", spam, maxsplit=1)[-1]


def forgeries(read, base, pool, later):
    site, dice = Site(read).teach(base), random.Random(1)
    good, spam = ([raw for raw, y in pool if y == x and b"\nfrom:" in b"\n" + raw[:4000].lower()] for x in (0, 1))
    if not (good and spam):
        return
    site.teach([(raw, False) for raw in good[-300:]], "one")
    forged = [under_headers_of(raw, dice.choice(spam)) for raw in good[-300:]]
    junked = [raw for raw in forged if site.verdict(raw).label == "spam"]
    through = sum(site.verdict(raw, "one").label != "spam" for raw in junked)
    yield f"of {len(junked)} forgeries of a user's own good mail that the site junks, {through} reach that user"


def rescues(read, base, pool, later):
    site = Site(read).teach(base)
    ham = sorted((raw for raw, is_spam in pool + later if not is_spam), key=lambda raw: -site.verdict(raw).score)
    taught = 0
    for raw in ham[:40]:
        before = site.verdict(raw).log_odds
        taught += site.teach([(raw, False)], "one").verdict(raw).log_odds < before
    yield f"of one user's 40 rescues, {taught} lower the score of a colleague's copy"


def alone(read, base, pool, later):
    by_user, by_administrator = (Site(read).teach(base, user).mistakes(later, "one") for user in ("one", ""))
    yield f"a one-person site, beside the administrator's: {change(by_user, by_administrator)}"


PARTS = {part.__name__: part for part in (floods, cap, newsletters, forgeries, rescues, alone)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    arguments = parser.parse_args()
    for name in arguments.corpora:
        lessons, read = [(m.raw, m.is_spam) for m in evenly_mixed(corpus.load(name))], {}
        base, rest = lessons[: len(lessons) // 3], lessons[len(lessons) // 3 :]
        for part in arguments.parts:
            for line in PARTS[part](read, base, rest[::2], rest[1::2]):
                print(f"{Path(name).name}: {line}", flush=True)


if __name__ == "__main__":
    main()
