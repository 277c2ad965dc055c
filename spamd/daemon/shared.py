"""What the supervisor makes before it forks, and every child inherits."""

import mmap
import socket
import time

import msgspec
import numpy as np

from spamd.daemon.sockets import BACKLOG
from spamd.errors import ConfigError
from spamd.learning.shared_memory import Memory, shared_array
from spamd.record.trays import Trays
from spamd.settings.schema import Settings

LEARNER = 0  # Its slot; the workers have the following ones, and the recorder the last.
_MOST_SETTINGS_BYTES = 256 << 20  # Pages that are never written cost no memory.


class Shared:
    def __init__(self, settings: Settings, token: str) -> None:
        self.settings, self.token = settings, token
        self.memory, self.trays = Memory(), Trays(settings.worker_count)
        self.beats = shared_array(2 + settings.worker_count, np.float64)  # 0 until a child is serving.
        self._published = mmap.mmap(-1, _MOST_SETTINGS_BYTES)
        self._edition = shared_array(2, np.int64)  # Its number, and its size or 0 while it is being written.
        # The supervisor holds this, so requests wait in its queue while a learner is replaced.
        self.learner_socket = socket.socket(socket.AF_UNIX)
        self.learner_socket.bind("")
        self.learner_socket.listen(BACKLOG)

    def beat(self, slot: int) -> None:
        self.beats[slot] = time.monotonic()

    def publish(self, settings: Settings) -> None:
        """Hand new settings to the children, which call `reload` when they are signalled."""
        if len(encoded := msgspec.msgpack.encode(settings)) > _MOST_SETTINGS_BYTES:
            raise ConfigError("The settings are too large to reload. Restart spamd instead.")
        self.settings, number = settings, self._edition[0] + 1
        self._edition[:] = number, 0
        self._published[: len(encoded)] = encoded
        self._edition[1] = len(encoded)

    def reload(self) -> Settings:
        edition = self._edition.tolist()
        encoded = self._published[: edition[1]]
        # Nothing is there if the signal came from elsewhere, or if newer settings and their signal are on the way.
        if encoded and edition == self._edition.tolist():
            self.settings = msgspec.msgpack.decode(encoded, type=Settings)
        return self.settings
