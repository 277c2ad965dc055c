import random

from spamd.filter.recent import LARGEST_KEPT, Recent
from spamd.filter.verdict import Envelope


def test_the_ring_keeps_the_newest_messages_whole_and_forgets_the_rest(make_filter):
    judge, recent, dice, sent = make_filter(each=0).judge, Recent(2), random.Random(1), []
    for n in range(120):
        recent.claim(dice.randrange(2))
        sent.append(b"Subject: note %d.\n\n" % n + b"\n" * dice.choice([10, 300_000, 900_000, LARGEST_KEPT]))
        message, envelope = judge.read(sent[-1]), Envelope("smtp", recipients=["\udcff@example.org"])
        recent.add(message, envelope, judge.verdict(message, envelope))
        if n == 0:
            first = recent.search("", 1)[0].id
    rows = recent.search("", 1000)
    numbers = [int(row.subject[5:-1]) for row in rows]
    assert (numbers[:8], numbers) == (list(range(119, 111, -1)), sorted(numbers, reverse=True))
    for n, row in zip(numbers, rows, strict=True):
        assert recent.find(row.id)[1] == (sent[n] if row.is_whole else judge.read(sent[n]).rough_sample())
    assert (recent.find(first), recent.find("0-1"), Recent(2).find(rows[0].id)) == (None, None, None)
    assert [row.subject for row in recent.search("NOTE 117.", 10)] == ["note 117."]
