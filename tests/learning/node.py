"""A learner and a judge in the test's own process, with a small table."""

from collections import Counter

import numpy as np

from spamd.bayes.classifier import UNIT
from spamd.bayes.traits import VOUCHER_SHIFT
from spamd.errors import SpamdError
from spamd.filter.judge import Judge
from spamd.learning import requests
from spamd.learning.history import Selection
from spamd.learning.learner_requests import Learner
from spamd.learning.rounds import HALF_A_ROUND
from spamd.learning.shared_memory import Memory
from spamd.mail.identity import identify
from spamd.settings.schema import Feedback, Settings
from spamd.store import backup
from spamd.store.lesson import LABELS, unpack_numbers
from spamd.tokens.tokenizer import unpack
from spamd.verdict import Envelope
from tests.sample_mail import ham, spam


class Node:
    def __init__(self, state, url=None, cap=50_000, slot_bits=16):
        state.mkdir(exist_ok=True)
        self.state, self.slot_bits = state, slot_bits
        self.settings = Settings(state_dir=str(state), store=url, feedback=Feedback(lessons_per_class=cap))
        self.start()

    def start(self):
        self.memory = Memory(self.slot_bits)
        self.learner, self.judge = Learner(self.settings, self.memory), Judge(self.memory, self.settings)
        self.writer = self.learner.writer
        self.learner.tick()

    def stop(self, *, cleanly=True):
        (self.learner if cleanly else self.writer.journal).close()

    def restart(self, *, cleanly=True):
        self.stop(cleanly=cleanly)
        self.start()

    def ask(self, request):
        [result] = self.learner.answer([request])
        if isinstance(result, SpamdError):
            raise result
        return result

    def learn_all(self, raws, label, user="", *, observed=False, source="test"):
        samples = [self.judge.read(raw).sample() for raw in raws]
        return [each.outcome for each in self.ask(requests.Learn(samples, LABELS.index(label), user, source, observed))]

    def learn(self, raw, label, user=""):
        return self.learn_all([raw], label, user)[0]

    def train(self, each=30, user=""):
        for n in range(1000, 1000 + each, 5):
            self.learn_all(map(ham, range(n, n + 5)), "ham", user)
            self.learn_all(map(spam, range(n, n + 5)), "spam", user)

    def forget(self, raw, user=""):
        return self.ask(requests.Forget([identify(raw).message], user))[0]

    def undo(self, **selection):
        return self.ask(requests.Undo(Selection(**selection), 1000))

    def history(self, **selection):
        return self.ask(requests.ListHistory(Selection(**selection), 1000))

    def verdict(self, raw, user=None, **envelope):
        return self.judge.verdict(self.judge.read(raw), Envelope("http", user, **envelope))

    def back_up(self, path):
        path.write_bytes(b"".join(backup.dump(self.writer.journal)))
        return path

    @property
    def status(self):
        return self.ask(requests.GetStatus())

    @property
    def digest(self):
        return self.status.digest

    def journal_sum(self):
        """Add up the journal on disk from the definition, with none of the store's bookkeeping."""
        records = list(self.writer.journal.records(self.writer.journal.ids()))
        lessons, latest, overruling = [lesson for lesson, _ in records], {}, {}
        for x in lessons:
            latest[x.identity, x.teacher] = x.id
            if x.kind == "administrator":
                overruling[x.identity, 1 - x.label] = x.id
        active = set(latest.values()) - {i for x in lessons for i in unpack_numbers(x.evicts)}
        active -= {x.id for x in lessons if x.kind == "observation" and overruling.get((x.identity, x.label), 0) > x.id}
        teaching, filled, weights = set(), Counter(), Counter()
        for x in reversed(lessons):
            if x.id in active:
                filled[x.round, x.teacher] += x.cost * x.bounded
                if x.weight and (not x.bounded or filled[x.round, x.teacher] <= HALF_A_ROUND):
                    teaching.add(x.id)
                    numbers = [x.id, x.weight, *unpack_numbers(x.top_ups)]
                    weights.update(dict(zip(numbers[::2], numbers[1::2], strict=True)))
        counts = np.zeros(self.memory.counts.shape, np.int64)
        for x, tokens in records:
            if x.id in teaching:
                slots = np.array([*unpack(tokens).values, *filter(None, [x.sender_traits >> VOUCHER_SHIFT])], np.int64)
                np.add.at(counts[:, x.label], slots % len(counts), min(max(UNIT, x.weight), weights[x.id]))
        return counts
