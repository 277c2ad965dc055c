import gzip
import random

import pytest

from spamd.mail.recognising import why_not_mail
from tests.sample_mail import ham


@pytest.mark.parametrize(
    "raw",
    [
        ham(1),
        b"\xef\xbb\xbf\r\n\r\n" + ham(1).replace(b"\n", b"\r\n"),
        b"From sales Mon Jan  6 09:00:00 2025\n" + ham(1),
        b"X-Odd\0: a sender's trick\n" + ham(1),
        b"X-Padding: a\n" * 200_000 + ham(1),
        b"SUBJECT : only a header",
    ],
    ids=range(6),
)
def test_mail_is_mail_however_odd(raw):
    assert why_not_mail(raw) is None


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n\t\n", "empty"),
        (b"Claim your prize\n\nFrom: the lottery\n", "not mail"),
        (b'{"subject": "hello"}', "not mail"),
        (b"workers: 2\nstate_dir: /tmp\n", "not mail"),
        (b"%PDF-1.7\n", "not mail"),
        (random.Random(1).randbytes(100_000), "not mail"),
        (gzip.compress(ham(1)), "compressed"),
        (ham(1).decode().encode("utf-16"), "UTF-16"),
        (b"a.eml".ljust(257, b"\0") + b"ustar".ljust(255, b"\0") + ham(1), "tar"),
        (b"!BDN\0\0", "readpst"),
    ],
    ids=range(11),
)
def test_other_bytes_are_named(raw, cause):
    assert cause in why_not_mail(raw)
