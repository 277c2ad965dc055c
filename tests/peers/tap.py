"""Stands between a client and a loopback port, and records what each client sends."""

import select
import socketserver
import threading
from contextlib import suppress

from tests.peers.spamc_client import connect


class Tap(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.port, self.streams = target, self.server_address[1], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        number = len(self.streams)
        self.streams.append(b"")
        with connect(self.target) as server, suppress(OSError):
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                if source is client:
                    self.streams[number] += data
                (server if source is client else client).sendall(data)
