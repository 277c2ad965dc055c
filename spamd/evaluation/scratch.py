"""The daemon's filter in one process and in memory, for evaluation and benchmarks."""

from spamd.filter.judge import Judge
from spamd.learning.shared_memory import SLOT_BITS, Memory
from spamd.learning.writer import Writer
from spamd.settings.schema import Settings
from spamd.store.sqlite import SqliteJournal, new_key
from spamd.verdict import Envelope, Verdict


class Scratch:
    def __init__(
        self, settings: Settings | None = None, *, key: bytes | None = None, slot_bits: int = SLOT_BITS
    ) -> None:
        settings = settings or Settings()
        journal, memory = SqliteJournal(None), Memory(slot_bits)
        journal.create(key or new_key())
        self.writer = Writer(journal, memory, settings.feedback.lessons_per_class)
        self.judge = Judge(memory, settings)

    def score(self, raw: bytes, user: str | None = None) -> Verdict:
        return self.judge.verdict(self.judge.read(raw), Envelope("scratch", user))

    def learn(self, raw: bytes, is_spam: bool, user: str | None = None) -> str:
        sample = self.judge.read(raw).sample()
        with self.writer.changing():
            return self.writer.learn(sample, int(is_spam), self.judge.names.administrators_teacher(user), "scratch")
