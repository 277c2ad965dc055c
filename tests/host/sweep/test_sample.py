import time
from collections import Counter

from spamd.host.sweep.sample import SweepSample
from spamd.mailboxes.maildirs import find_maildirs
from tests.host.sweep.filed_mail import put


def sample_of(root, most, earlier=None, days_later=0):
    sample = SweepSample(most, time.time() + days_later * 86400)
    for mailbox in find_maildirs(str(root), print, print):
        with mailbox.open():
            sample.add(mailbox, (earlier or {}).get(mailbox.user, set()))
    return sample


def test_the_sample_is_each_users_newest_mail_and_the_rest_is_not_taken_later(tmp_path):
    ages = {}
    for user, days in {"large": range(4, 104), "medium": range(50, 90), "small": [9, 8], "gone": [999]}.items():
        ages |= {f"{put(tmp_path / user, b'', days_old=day).name}": (user, day) for day in days}
    sample = sample_of(tmp_path, 42)
    batches = sample.batches(10)
    sent = [ages[message.name] for batch in batches for message in batch.messages]
    assert [day for user, day in sent if user == "large"] == list(range(23, 3, -1))
    assert Counter(user for user, _ in sent) == {"large": 20, "medium": 20, "small": 2}
    assert [batch.mailbox.user for batch in batches] == ["large", "medium", "small", "large", "medium"]

    again = sample_of(tmp_path, 42, {mailbox.user: set(marks) for mailbox, marks in sample.marks.items()})
    assert (again.batches(10), again.marks, again.listed) == ([], {}, 143)


def test_a_message_renamed_during_a_sweep_is_left_for_the_next(tmp_path):
    path = put(tmp_path / "sales", b"To: a\n")
    sample = sample_of(tmp_path, 10)
    [batch] = sample.batches(10)
    path.rename(f"{path}R")
    with batch.mailbox.open() as opened:
        assert list(opened.read(batch.messages, 100)) == []
    sample.put_back(batch.mailbox, set(batch.messages))
    assert len(sample_of(tmp_path, 10, {"sales": set(sample.marks[batch.mailbox])}).batches(10)) == 1


def test_sent_mail_that_was_looked_at_under_a_wrong_clock_is_sent_again(tmp_path):
    put(tmp_path / "sales/Maildir/.Sent", b"To: a\n")
    marks = {mailbox.user: set(marks) for mailbox, marks in sample_of(tmp_path, 10, days_later=400).marks.items()}
    assert [len(sample_of(tmp_path, 10, marks, days).batches(10)) for days in (400, 0)] == [0, 1]
