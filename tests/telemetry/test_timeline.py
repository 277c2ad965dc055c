import random

from spamd.telemetry.timeline import SERIES, Ring


def ham(count):
    return [count] + [0] * (len(SERIES) - 1)


def test_each_step_holds_what_was_added_in_it_and_old_steps_fall_away():
    dice, ring, now, added = random.Random(6), Ring(step=60, length=10), 1e9, []
    for _ in range(500):
        now += dice.choice([0.5, 20, 61, 700])
        added.append((now, dice.randrange(5)))
        ring.add(now, ham(added[-1][1]))
        span = ring.read(now)
        starts = range(span.start, int(now) + 1, 60)
        assert span.counts["ham"] == [sum(n for at, n in added if start <= at < start + 60) for start in starts]


def test_a_mistake_counts_when_the_mail_was_scanned_and_an_old_one_erases_nothing():
    ring = Ring(step=60, length=10)
    ring.add(6600, ham(7))
    for scanned in (6000, 6300):
        ring.amend(scanned, 6600, "lost_ham", 1)
    assert ring.read(6600).counts["lost_ham"] == [0, 0, 0, 0, 1, 0, 0, 0, 0, 0]
    assert ring.read(6600).total("ham") == 7


def test_a_clock_set_back_shows_nothing_from_the_future():
    ring = Ring(step=60, length=10)
    ring.add(6600, ham(7))
    assert ring.read(6000).total("ham") == 0
    ring.add(6000, ham(1))
    assert ring.read(6000).total("ham") == 1
