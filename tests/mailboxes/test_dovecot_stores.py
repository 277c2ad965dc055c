"""Files as a real Dovecot writes them."""

import random

import pytest

from spamd.mailboxes.files import read_messages
from tests.peers.dovecot_stores import STORES, DovecotStores
from tests.sample_mail import ham

# The last fills several of Dovecot's LZ4 blocks.
MESSAGES = [ham(1), ham(2) + random.Random(1).randbytes(150_000).hex("\n", 38).encode() + b"\n"]


@pytest.fixture(scope="module")
def dovecot(shared_home):
    with DovecotStores(shared_home / "dovecot") as server:
        for user in STORES:
            server.put(user, "INBOX", MESSAGES)
            server.put(user, "INBOX", [ham(3)], r"\Deleted")
        yield server


@pytest.mark.parametrize("user", ["plain", "gz", "bz2", "zstd", "lz4"])
def test_a_compressed_maildir_gives_its_messages_but_not_the_deleted_one(dovecot, user):
    stored = {file.read_bytes() for file in dovecot.mail.glob(f"{user}/Maildir/*/*")}
    assert (MESSAGES[0] in stored) == (user == "plain")
    assert sorted(item.raw for item in read_messages(str(dovecot.mail / user), 1 << 20, "ham")) == sorted(MESSAGES)


@pytest.mark.parametrize("user", ["gz", "bz2", "zstd", "lz4"])
def test_a_compressed_message_that_is_cut_or_too_large_is_unreadable(dovecot, user, tmp_path):
    largest = max(dovecot.mail.glob(f"{user}/Maildir/*/*"), key=lambda file: file.stat().st_size)
    (tmp_path / "cut").write_bytes(largest.read_bytes()[:-2000])
    assert [item.problem[:7] for item in read_messages(str(tmp_path / "cut"), 1 << 20)] == ["damaged"]
    assert [item.problem[:6] for item in read_messages(str(largest), 200_000)] == ["larger"]


@pytest.mark.parametrize("user", ["encrypted", "mdbox", "sdbox"])
def test_what_only_dovecot_can_read_is_named_with_the_way_round(dovecot, user):
    items = list(read_messages(str(dovecot.mail / user), 1 << 20, "ham"))
    assert items and not any(item.raw for item in items)
    assert any(user in item.problem and "spamd sweep" in item.problem for item in items)
