"""What the supervisor makes before it forks, and every child inherits."""

import os
import socket
import time

import msgspec
import numpy as np

from spamd.learning.shared_memory import Memory, shared_array
from spamd.record.trays import Trays
from spamd.settings.schema import Settings

LEARNER = 0  # Its slot; the workers have the following ones, and the recorder the last.


class Shared:
    def __init__(self, settings: Settings, token: str) -> None:
        self.settings, self.token = settings, token
        self.memory, self.trays = Memory(), Trays(settings.worker_count)
        self.beats = shared_array(2 + settings.worker_count, np.float64)  # 0 until a child is serving.
        self._published = os.memfd_create("spamd-settings")
        # The supervisor holds this, so requests wait in its queue while a learner is replaced.
        self.learner_socket = socket.socket(socket.AF_UNIX)
        self.learner_socket.bind("")
        self.learner_socket.listen(socket.SOMAXCONN)

    def beat(self, slot: int) -> None:
        self.beats[slot] = time.monotonic()

    def publish(self, settings: Settings) -> None:
        """Hand new settings to the children, which call `reload` when they are signalled."""
        self.settings, encoded = settings, msgspec.msgpack.encode(settings)
        os.ftruncate(self._published, 0)
        os.pwrite(self._published, encoded, 0)

    def reload(self) -> Settings:
        encoded = os.pread(self._published, os.fstat(self._published).st_size, 0)
        # Nothing is there if the signal came from elsewhere, or if newer settings and their signal are on the way.
        if encoded:
            self.settings = msgspec.msgpack.decode(encoded, type=Settings)
        return self.settings
