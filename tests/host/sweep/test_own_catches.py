"""A mistake must not feed on itself: what spamd sent to Junk is no one's word."""

from tests.cli.commands import as_json
from tests.host.sweep.filed_mail import observed, put
from tests.sample_mail import ham, spam, train

OURS = "X-Spam-Status: {}, score={} required=5.0 tests={}\n\tautolearn=no version=0.2.0\n"
# The header that it came with, whether the model is now sure that it is spam, and whether it teaches.
CASES = [
    (OURS.format("Yes", 19.2, "LOOKS_SPAM"), True, True),
    (OURS.format("Yes", 5.4, "LOOKS_SPAM"), True, False),
    (OURS.format("Yes", 19.2, "LOOKS_SPAM"), False, False),  # The user's own layer filed it.
    (OURS.format("Yes", 100.0, "DENIED"), True, False),
    (OURS.format("Yes", 19.2, "REPORTED_SPAM"), True, False),
    (OURS.format("No", 2.1, "LOOKS_UNSURE"), True, True),  # The user moved it.
    ("X-Spam-Status: Yes, score=5.4 required=5.0 tests=BAYES_99 autolearn=no version=4.0.1\n", False, True),
]


def test_junk_that_spamd_filed_teaches_only_where_the_sites_model_was_sure(start_daemon, tmp_path):
    train(daemon := start_daemon(), each=60)
    for n, (header, is_sure, _) in enumerate(CASES):
        put(tmp_path / "mail/sales/Maildir/.Junk", header.encode() + (spam if is_sure else ham)(n), flags="")
    (tmp_path / "mail/sales/Maildir/cur").mkdir()
    assert as_json(daemon, "sweep", tmp_path / "mail")["unjudged"] == 4
    taught = sorted(int(subject.split()[-1]) for subject in observed(daemon, "sales"))
    assert taught == [n for n, (_, _, teaches) in enumerate(CASES) if teaches]
