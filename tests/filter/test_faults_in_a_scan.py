"""A bug in one part of a scan costs only that part."""

import asyncio
from unittest.mock import Mock, patch

import pytest

from spamd.filter.service import Filter
from spamd.mail.body.parts import GTUBE
from spamd.settings.schema import Policy, Settings
from spamd.verdict import Envelope
from tests.sample_mail import spam

RAW = spam(1).replace(b"\n\n", b"\nReply-To: a@b.example\n\n", 1) + GTUBE.encode()


@pytest.mark.parametrize(
    "part",
    [
        "spamd.mail.sender.parse_mailboxes",
        "spamd.mail.sender.authentication",
        "spamd.mail.sender.registered_domain",
        "spamd.mail.parsed.decode_header",
        "spamd.mail.reading.evidence_headers",
        "spamd.filter.judge.sender_traits",
        "spamd.mail.mime.Tree._leaves",
        "spamd.mail.body.page.Page.add_text",
        "spamd.filter.lists.matching.with_parents",
        "spamd.filter.message.sketch",
    ],
)
def test_a_message_still_gets_its_verdict(make_filter, capfd, part):
    scratch, settings = make_filter(), Settings(policy=Policy(deny=["a.example"], authserv_ids=["mx.example.org"]))
    scratch.learn(spam(2), True, "sales")
    service = Filter(settings, scratch.judge.memory, Mock(), Mock(), "token")
    with patch(part, side_effect=RecursionError):
        verdict, _ = asyncio.run(service.scan(RAW, Envelope("spamc", "sales")))
    assert verdict.rule == "GTUBE"
    assert "scan_part_failed error=RecursionError" in capfd.readouterr().err
