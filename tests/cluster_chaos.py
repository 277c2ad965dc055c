"""Concurrent feedback to several nodes while they and their database are killed at random."""

import http.client
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from spamd.mail.identity import identify
from tests.daemon_process import wait_until
from tests.sample_mail import ham, spam


def run_chaos(nodes, postgres, kills, seed):
    """Return the identities acknowledged and those stored, once all the nodes have one digest."""
    dice, done, acknowledged = random.Random(seed), threading.Event(), set()

    def teach(node):
        for n in count():  # Every node is taught the same messages, so they race for each.
            label, raw = ("spam", spam(n)) if n % 2 else ("ham", ham(n))
            if done.is_set():
                return
            try:
                status = node.request("POST", f"/v1/learn/{label}", raw)[0]
            except (OSError, http.client.HTTPException):
                status = 503
            assert status in (200, 503)
            if status == 200:
                acknowledged.add(identify(raw).message.hex())
            else:
                time.sleep(0.02)

    def make_progress():
        goal = len(acknowledged) + dice.randrange(10, 40)
        wait_until(lambda: len(acknowledged) >= goal, 90)

    with ThreadPoolExecutor(len(nodes)) as pool:
        teachers = [pool.submit(teach, node) for node in nodes]
        try:
            for turn in range(kills):
                make_progress()
                node = dice.choice(nodes)
                if turn % 3 == 2:
                    for pid in node.children("learner"):
                        os.kill(pid, signal.SIGKILL)
                else:
                    victim = postgres if turn % 3 else node
                    victim.kill()
                    victim.start()
            make_progress()
        finally:
            done.set()
    for teacher in teachers:
        teacher.result()
    wait_until(lambda: len({node.call("/v1/status")["digest"] for node in nodes}) == 1)
    return acknowledged, [entry["identity"] for entry in nodes[0].call("/v1/history?limit=1000000")["entries"]]
