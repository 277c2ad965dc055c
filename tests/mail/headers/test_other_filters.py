import re
from pathlib import Path

import pytest

from spamd import __version__
from spamd.filter.marking import marks_for
from spamd.mail.headers.other_filters import other_verdicts
from spamd.mail.headers.parsing import message_head
from spamd.settings.schema import Policy
from spamd.verdict import Verdict

_MARKS = marks_for(Verdict("spam", 9.0, "LOOKS_SPAM"), Policy())
OURS = "".join(f"{name}: {value}\n" for name, value in _MARKS.add)
AMAVIS = "X-Virus-Scanned: Debian amavis at mx.example.org\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("headers", "verdicts"),
    [
        ("X-Spam-Flag: YES\nX-Spam-Status: Yes, score=8.1 required=5.0\n\ttests=A\n", {"SpamAssassin": True}),
        ("x-spam-status: No, score=-1.9 required=5.0 tests=A autolearn=no version=3.4\n", {"SpamAssassin": False}),
        ("X-Spam-Status: No, hits=0 required=5\nX-Spam-Status: Yes, hits=9 required=5\n", {"SpamAssassin": False}),
        ("X-Spam-Flag: YES\n", {"SpamAssassin": True}),
        ("X-Spam: Yes\n", {"Rspamd": True}),
        ("X-Spamd-Result: default: False [7.50 / 15.00];\n\tA(1.0)[]\nX-Spam: Yes\n", {"Rspamd": True}),
        ("X-Spamd-Result: default: False [7.50 / 15.00]\nX-Rspamd-Action: add header\n", {"Rspamd": True}),
        ("X-Spamd-Result: default: True [17.50 / 15.00]\n", {"Rspamd": True}),
        ("X-Spamd-Result: default: False [4.50 / 15.00]\nX-Rspamd-Action: greylist\n", {"Rspamd": False}),
        ("X-Spam-Status: Yes, score=7.50\n", {"Rspamd": True}),
        ("X-Bogosity: Spam, tests=bogofilter, spamicity=1.000000, version=1.2.5\n", {"Bogofilter": True}),
        ("X-Bogosity: Unsure, tests=bogofilter, spamicity=0.520000, version=1.2.5\n", {"Bogofilter": False}),
        (AMAVIS, {"amavis": False}),
        (AMAVIS + "X-Spam-Status: Yes, score=7.2 tagged_above=2 required=6.31\n\ttests=[A=1]\n", {"amavis": True}),
        (OURS, {}),
        (OURS.replace("X-Spam-", "X-Spamd-"), {}),
        ("Subject: X-Spam: Yes\n", {}),
    ],
)  # fmt: skip
def test_each_filters_verdict_is_read_from_its_headers(headers, verdicts, newline):
    head = f"{headers}\n".replace("\n", newline).encode()
    assert other_verdicts(message_head(head + b"\nX-Bogosity: Spam\n")) == verdicts


@pytest.mark.parametrize("ending", [" version=0.1.0", " version=1.0.0", " version=3.4.1", ""])
def test_our_own_status_is_no_other_filters_under_any_rule_or_version(ending):
    manual = (Path(__file__).parents[3] / "docs/reference/verdicts.md").read_text()
    rules = set(re.findall(r"`([A-Z_]+)`", manual)) - {"SWITCHED_OFF"}  # That one writes no header.
    assert len(rules) >= 13
    for rule in rules:
        head = OURS.replace("LOOKS_SPAM", rule).replace(f" version={__version__}", ending).encode()
        assert other_verdicts(message_head(head)) == {}, rule


@pytest.mark.parametrize(
    ("head", "verdicts"),
    [
        (b"X-Spam_score: 5.0", {"SpamAssassin": True}),
        (b"X-Spam_score: -1.9", {"SpamAssassin": False}),
        (b"X-Spam_score: 6.1\nX-Spam_report: Details:\n (6.1 points, 8.0 required)", {"SpamAssassin": False}),
        (b"X-Spam_score: 5.5\nX-Spam_report: Action: no action\n Symbol: A(5.50)", {"Rspamd": False}),
        (b"X-Spam_score: 7.5\nX-Spam_report: Action: add header", {"Rspamd": True}),
        (b"X-Spam_score: high", {}),
    ],
)
def test_exims_score_is_read_with_its_report(head, verdicts):
    assert other_verdicts(message_head(head + b"\n")) == verdicts
