"""Fit the numbers in spamd/bayes/tuning.py, and measure the result on mail that the fit did not see.

python -m benchmarks.fit CORPUS... [--numbers NAME...]

Each number is moved a step up and a step down from its present value, and every trial runs in this process on every
corpus. Then each corpus is left out in turn: the steps that clearly help on the others are taken, the threshold is
chosen on the others, and the trials run on the one left out. The last lines give the values that all the corpora
choose. Put them in tuning.py and run this again, until they stay.
"""

import argparse
import multiprocessing
import random
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.peers import corpus, evasion, month, strangers
from spamd.bayes import tuning
from spamd.evaluation.scratch import Scratch
from spamd.filter.marking import marks_for
from spamd.filter.teaching.own_catches import is_doubtful_catch
from spamd.settings.schema import SPAM_SCORE, Policy, Settings
from spamd.verdict import Envelope

KEY = b"a benchmark key."
SETTINGS = Settings(policy=Policy(authserv_ids=["mx.example.org"]))
# What a step multiplies or divides each number by.
STEPS = {
    **dict.fromkeys(["HEADER_GAIN", "TEXT_GAIN", "SPELLING_GAIN", "MARGIN", "SURE_MARGIN", "STARTING_POINT"], 1.25),
    **dict.fromkeys(["MARKUP_GAIN", "SHORT_FIELD", "TOKEN_SMOOTHING", "TOTAL_SMOOTHING", "PRIOR_SHARE"], 1.5),
    **dict.fromkeys(["FEW_HAM_CAUTION", "PASSAGE_WORDS", "DOUBT"], 1.5),
    **dict.fromkeys(["LEAST_WEIGHT", "TOP_UPS"], 1.5),
    "PLENTIFUL_MARGIN": 1.25,
    "LENGTH_POWER": 1.08,
}
# The percentages of good mail lost and of spam missed that each trial aims for.
TARGETS = {
    "new": (0.15, 25),
    "switch": (0.15, 13),
    "reports": (0.15, 15),
    "narrow": (0.3, 13),
    "new-kind": (8, 10),
    "folders": (8, 10),  # The same, taught all the ham and then all the spam.
    "lopsided": (2, 100),
    "noisy": (0.5, 30),
    "padded": (0.3, 30),
}
# A failed DMARC check must not be spam by itself. A lower threshold also loses more mail of untaught kinds.
LEAST_THRESHOLD = tuning.STARTING_POINT + tuning.FORGED_LOG_ODDS
# Another required score stands for another threshold.
REQUIRED_SCORES = [x for x in np.arange(4, 6.6, 0.1) if x / SPAM_SCORE * tuning.THRESHOLD > LEAST_THRESHOLD]
CURVE = (1, 2, 3, 4, 5, 6, 8)
CLEAR_GAIN = 0.03  # Chance alone moves the cost by less.
PRESENT = {name: getattr(tuning, name) for name in (*STEPS, "THRESHOLD")}


class Site:
    """What `month.live_through` needs, with no daemon. It notes the points of each message that it scores."""

    def __init__(self, labels):
        self.scratch, self.running, self.points = Scratch(SETTINGS, key=KEY), self, ([], [])
        self._labels, self._statuses, self._unswept = labels, {}, defaultdict(list)

    def deliver(self, raw, user=None):
        verdict = self.scratch.judge.verdict(self._scored(raw), Envelope("benchmark", user))
        self.points[self._labels[raw]].append(verdict.score)
        self._statuses[raw, user] = dict(marks_for(verdict, SETTINGS.policy).add)["X-Spam-Status"].encode()
        return verdict.label == "spam", raw

    def learn(self, raw, is_spam, user="", observed=False):
        with self.scratch.writer.changing():
            self.scratch.writer.learn(self._scored(raw).sample(), int(is_spam), user, "benchmark", observed=observed)

    def report(self, raw, user, is_spam):
        self.learn(raw, is_spam, user)

    def keep(self, raw, user, folder, read, reported=False):
        if not reported and (folder == ".Junk" or (read and not folder)):
            self._unswept[user, folder == ".Junk"].append(raw)

    def sweep(self):
        """As in a real sweep, each user's ham and spam are spread over the whole run."""
        placed = [
            ((n + 0.5) / len(raws), *key, raw) for key, raws in self._unswept.items() for n, raw in enumerate(raws)
        ]
        for _, user, is_spam, raw in sorted(placed):
            if not (is_spam and is_doubtful_catch(self._statuses.get((raw, user), b""), self._scored(raw).scored.site)):
                self.learn(raw, is_spam, user, observed=True)
        self._unswept.clear()

    def _scored(self, raw):
        self.scratch.judge.score(message := read(raw))
        return message


@cache
def reader():
    return Scratch(SETTINGS, key=KEY).judge


@cache
def read(raw):
    message = reader().read(raw)
    message.sample()  # Its checksums are then worked out before any fork.
    return message


@cache
def mail(name):
    """The corpus in the month's order, and the spam of its last tenth with good mail's text in front."""
    messages, dice = month.evenly_mixed(corpus.load_modernised(name)), random.Random(1)
    later = messages[-len(messages) // 10 :]
    texts = [evasion.text_of(m.raw, "text/plain") for m in later if not m.is_spam and m.kind in ("people", "")]
    paddings = (" ".join(" ".join(dice.choices(texts, k=30)).split())[: evasion.PADDING_CHARACTERS] for _ in later)
    return messages, [evasion.DISGUISES["before"](m.raw, next(paddings)) for m in later if m.is_spam]


def run(name, trial):
    """Return the points of the good mail, and of the spam."""
    (messages, padded), dice = mail(name), random.Random(1)
    site = Site({m.raw: m.is_spam for m in messages} | dict.fromkeys(padded, True))
    if trial in month.WAYS:
        month.live_through(site, messages, trial)
        return site.points
    taught, scored = messages[: len(messages) // 5], messages[-len(messages) // 5 :]
    if trial in ("new-kind", "folders"):
        taught, unknown, later = strangers.divided(messages)
        scored = unknown + later
    elif trial in ("noisy", "padded"):
        taught = messages[: len(messages) * 2 // 3]
    elif trial == "lopsided":
        taught = [m for m in messages if m.is_spam][:600] + [m for m in messages if not m.is_spam][:100]
    for message in sorted(dice.sample(taught, len(taught)), key=lambda m: trial == "folders" and m.is_spam):
        site.learn(message.raw, message.is_spam != (trial == "noisy" and dice.random() < 0.05))
    for raw in [m.raw for m in scored if not (trial == "padded" and m.is_spam)] + padded * (trial == "padded"):
        site.deliver(raw)
    return site.points


def run_all(job):
    values, name = job
    for number, value in (PRESENT | values).items():
        setattr(tuning, number, value)
    has_kinds = mail(name)[0][0].kind
    trials = [trial for trial in TARGETS if has_kinds or trial not in ("narrow", "new-kind", "folders")]
    return {trial: [np.array(points) for points in run(name, trial)] for trial in trials}


def mistakes(points, required, blur=1e-3):
    """Percent lost and missed. A blur counts near misses in part, so that one message decides less."""
    ham, spam = (0.5 + 0.5 * np.tanh((each + 0.05 - required) / blur) for each in points)
    return 100 * ham.mean(), 100 * (1 - spam.mean())


def cost(results, required):
    """Each mistake is taken as a share of its target. Lost mail costs more from half of that, to leave room."""
    costs = []
    for trials in results:
        for trial, points in trials.items():
            lost, missed = np.divide(mistakes(points, required, blur=0.5), TARGETS[trial])
            costs.append(missed + 0.3 * lost + 2 * max(0, lost - 0.5))
    return np.mean(costs)


def least_cost(results):
    return min((cost(results, required), required) for required in REQUIRED_SCORES)


def choose(steps, results, names, pool):
    """Return the values that these corpora choose. `results[step, name]` are the trials after each step."""
    costs = {step: least_cost([results[step, name] for name in names])[0] for step in steps}
    better = [step for step in steps if costs[step] < costs[()] - CLEAR_GAIN]
    chosen = [results[(), name] for name in names]
    if values := dict(sorted(better, key=costs.get, reverse=True)):
        chosen = pool.map(run_all, [(values, name) for name in names])
        if least_cost(chosen)[0] > costs[best := min(better, key=costs.get)]:  # The steps do not add up.
            values, chosen = dict([best]), [results[best, name] for name in names]
    return values | {"THRESHOLD": PRESENT["THRESHOLD"] * least_cost(chosen)[1] / SPAM_SCORE}


def described(values):
    return ", ".join(f"{number} = {value:.3g}" for number, value in values.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--numbers", nargs="*", default=STEPS, choices=STEPS)
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    names = arguments.corpora
    for messages, padded in map(mail, names):
        for raw in [m.raw for m in messages] + padded:
            read(raw)
    steps = [(), *((x, PRESENT[x] * STEPS[x] ** way) for x in arguments.numbers for way in (1, -1))]
    with multiprocessing.get_context("fork").Pool(arguments.processes) as pool:
        jobs = {(step, name): (dict([step] if step else []), name) for step in steps for name in names}
        results = dict(zip(jobs, pool.map(run_all, jobs.values(), chunksize=1), strict=True))
        switches = []
        for name in names:
            values = choose(steps, results, [other for other in names if other != name], pool)
            left_out = pool.apply(run_all, [(values, name)])
            switches.append(left_out["switch"])
            print(f"Without {Path(name).name}: {described(values)}")
            for trial, points in left_out.items():
                print("  {:9} {:.2f}% lost, {:.1f}% missed".format(trial, *mistakes(points, SPAM_SCORE)), flush=True)
        for required in CURVE:
            lost, missed = np.mean([mistakes(points, required) for points in switches], axis=0)
            print(f"switch, left out, at {required} points: {lost:.2f}% lost, {missed:.1f}% missed")
        print(f"With all: {described(choose(steps, results, names, pool))}")


if __name__ == "__main__":
    main()
