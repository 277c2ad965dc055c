"""Wrappers that a real SpamAssassin made."""

import os
import subprocess

import pytest

from spamd.mail.unwrapping import unwrapped
from tests.cli.commands import as_json
from tests.host.sweep.filed_mail import observed, put
from tests.peers import require
from tests.sample_mail import GTUBE

ORIGINAL = b"Received: from b.example ([203.0.113.9]) by mx.example.org with ESMTP\n" + GTUBE
LOCAL_HOPS = [
    b"Return-Path: <a@b.example>\nDelivered-To: office@example.org\n",
    b"Received: by mx.example.org (Postfix, from userid 112)\n\tid 4A1; Mon, 6 Jan 2025 09:00:00 +0000 (UTC)\n",
    b"Received: from Debian-exim by mx.example.org with spam-scanned (Exim 4.96)\n",
    b"Received: from localhost (localhost [127.0.0.1])\n\tby mx.example.org (Postfix) with ESMTP id 4A1\n",
    b"Received: from localhost (localhost [IPv6:::1])\n\tby mx.example.org (Postfix) with ESMTP id 4A1\n",
    b"Received: from mx.example.org ([192.0.2.7])\n\tby imap.example.org with LMTP\n\tid 9z\n",
]
OUTSIDE_HOPS = [
    b"Received: from b.example (b.example [203.0.113.9])\n\tby mx.example.org (Postfix) with ESMTP id 4A1\n",
    b"Received: from [127.0.0.1] (unknown [IPv6:2001:db8::9])\n\tby mx.example.org (Postfix) with ESMTPS id 4A1\n",
    b"Received: from [203.0.113.9] (helo=[127.0.0.1])\n\tby mx.example.org with esmtp (Exim 4.96)\n",
    b"Received: from localhost ([10.0.0.9])\n\tby mx.example.org with ESMTP\n\tfor <by x with LMTP @example.org>\n",
    b"Received: from b.example by mx.example.org with SMTP\n",
]


def wrap(raw, home, mode=1):
    (home / "rules.cf").write_text(f"body TEST /GTUBE/\nscore TEST 9\nreport_safe {mode}\nreport It is spam.\n")
    (home / "plugins.pre").write_text("loadplugin Mail::SpamAssassin::Plugin::Check\n")
    command = [require("spamassassin"), "-L", "-x", "-C", home, f"--siteconfigpath={home}"]
    wrapped = subprocess.run(command, input=raw, capture_output=True, check=True, env=os.environ | {"HOME": str(home)})
    assert b"x-spam-type=original" in wrapped.stdout
    return wrapped.stdout


@pytest.fixture(scope="module")
def wrapped(shared_home):
    return wrap(ORIGINAL, shared_home)


@pytest.mark.parametrize("hops", [b"", *LOCAL_HOPS, b"".join(reversed(LOCAL_HOPS))], ids=range(len(LOCAL_HOPS) + 2))
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_the_sites_own_wrapper_gives_the_original(wrapped, hops, newline):
    assert unwrapped((hops + wrapped).replace(b"\n", newline)) == ORIGINAL.replace(b"\n", newline)


@pytest.mark.parametrize("hop", OUTSIDE_HOPS, ids=range(len(OUTSIDE_HOPS)))
def test_a_wrapper_that_came_from_outside_stays_whole(wrapped, hop):
    for forged in hop + wrapped, LOCAL_HOPS[-1] + hop + wrapped, hop + LOCAL_HOPS[-1] + wrapped:
        assert unwrapped(forged) == forged


def test_only_one_wrapper_comes_off_and_only_a_whole_one(wrapped, home):
    forged = OUTSIDE_HOPS[0] + wrapped
    assert unwrapped(unwrapped(wrap(forged, home, mode=2))) == forged
    assert unwrapped(wrapped[:-60]) == wrapped[:-60]


def test_learn_forget_and_the_sweep_take_the_original(wrapped, daemon, home):
    assert as_json(daemon, "learn", "spam", input=wrapped)["learned"] == 1
    assert daemon.call("/v1/learn/spam", ORIGINAL)["outcome"] == "duplicate"
    assert as_json(daemon, "forget", input=wrapped)["forgotten"] == 1

    junked = put(home / "mail/office/Maildir/.Junk", wrapped)
    as_json(daemon, "sweep", home / "mail")
    junked.unlink()
    put(home / "mail/office/Maildir", ORIGINAL, "", days_old=0)
    assert (as_json(daemon, "sweep", home / "mail")["moved"], observed(daemon, "office")) == (1, {"Filter test": "ham"})
