"""A clock for reading that counts steps, so that a message reads the same on a slow machine as on a fast one."""

from itertools import count

from spamd.mail import stopwatch


def count_steps(monkeypatch, seconds_each):
    ticks = count(step=seconds_each)
    for clock in ("perf_counter", "thread_time"):
        monkeypatch.setattr(stopwatch, clock, ticks.__next__)
