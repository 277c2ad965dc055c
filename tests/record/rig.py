"""A worker's side of the record and the recorder, in one process."""

import asyncio
import time

import msgspec

from spamd.evaluation.scratch import Scratch
from spamd.filter.lookup.record import Recent
from spamd.record import database
from spamd.record.queues import NoteQueues
from spamd.record.recorder import Recorder
from spamd.record.searching import Query, matching
from spamd.settings.schema import Settings
from spamd.verdict import Envelope, Verdict


class Rig:
    _loop = asyncio.new_event_loop()

    def __init__(self, folder, **settings):
        self.settings = msgspec.convert({"state_dir": str(folder), **settings}, Settings)
        self.path, self.queues = database.record_path(self.settings), NoteQueues(1)
        self.judge = Scratch(self.settings, key=b"a key for a test", slot_bits=16).judge
        self.recent, self.recorder = Recent(self.queues, 0), Recorder(self.settings)
        self.recent.configure(self.settings, self.judge)

    def scan(self, raw, *recipients, label="ham", interface="milter", user=None, sender=""):
        verdict = Verdict(label, 9.0 if label == "spam" else -9.0, f"LOOKS_{label.upper()}")

        async def add():
            self.recent.add(self.judge.read(raw), Envelope(interface, user, sender, recipients), verdict)
            self.recent.flush()

        self._loop.run_until_complete(add())

    def run(self, call):
        """Await a call that waits for the recorder, which has no process of its own here."""
        task = self._loop.create_task(call)
        while not task.done():
            self._loop.run_until_complete(asyncio.wait([task], timeout=0.001))
            self.write()
        return task.result()

    def write(self, days_later=0):
        with self.queues.emptying() as notes:
            self.recorder.write(notes, time.time() + days_later * 86400)

    def entries(self, *words):
        return self.run(self.recent.ask(lambda db: list(database.load(db, matching(db, Query(), list(words))))))

    def on_disk(self):
        return b"".join(file.read_bytes() for file in self.path.parent.iterdir())
