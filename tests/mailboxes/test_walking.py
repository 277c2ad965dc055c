import os

import pytest

from spamd.mailboxes.walking import files, inboxes, walk
from tests.mailboxes.test_files import write

JUNK = ["Junk.mbox", "junk.MBOX.gz", "INBOX.Spam", "spam/1", "spam_2/1", "Junk E-mail.mbox/mbox", "Junk.sbd/a", "Спам"]
GOOD = ["Inbox", "INBOX.mbox", "ham/1", "easy_ham_2/1", "not spam/1", "Sent.mbox"]
TRASH = ["Trash", "Deleted Messages.mbox/mbox"]
NEITHER = ["spam.eml", "spam1", "ham1", "2024/1", "Archive.mbox", "Junkyard/1"]


@pytest.mark.parametrize(
    ("purpose", "read"), [("ham", GOOD), ("scan", GOOD), ("spam", JUNK), ("forget", JUNK + GOOD + TRASH)]
)
def test_folders_named_for_the_other_label_are_left_out_and_said_to_be(tmp_path, purpose, read):
    everything = JUNK + GOOD + TRASH + NEITHER
    write(tmp_path, dict.fromkeys(everything, b""))
    assert {os.path.relpath(file, tmp_path) for file, _ in files(str(tmp_path), purpose)} == {*read, *NEITHER}
    left_out = {os.path.basename(found.path) for found in walk(str(tmp_path), purpose) if found.kind == "left out"}
    assert left_out == {name.partition("/")[0] for name in everything if name not in read + NEITHER}


@pytest.mark.parametrize(
    ("paths", "count"),
    [
        (["."], 3),
        (["example.org/sales"], 1),
        (["example.org/sales/Maildir"], 1),
        (["example.org/trap/Maildir", "example.org/office"], 2),
        (["example.org/sales/Maildir/cur/", "example.org/office/cur"], 2),
        (["example.org/trap/Maildir"], 0),
        (["example.org/trap/Maildir/cur", "example.org/trap/Maildir/new"], 0),
        (["example.org/sales/Maildir/.Junk/cur"], 0),
        (["example.org/sales/Maildir/.Junk", "example.org/office/.INBOX.Spam"], 0),
    ],
)
def test_inboxes_are_told_from_junk_folders(tmp_path, paths, count):
    folders = ["sales/Maildir", "sales/Maildir/.Junk", "trap/Maildir", "office", "office/.INBOX.Spam"]
    write(tmp_path, {f"example.org/{folder}/cur/1": b"" for folder in folders})
    assert len(inboxes([str(tmp_path / path) for path in paths])) == count


def test_the_systems_inboxes_are_known_by_their_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("spamd.mailboxes.walking._SYSTEM_INBOXES", [str(tmp_path)])
    write(tmp_path, {"sales": b"", "trap": b""})
    sales, trap = str(tmp_path / "sales"), str(tmp_path / "trap")
    assert [len(inboxes(paths)) for paths in ([str(tmp_path)], [sales, trap], [trap])] == [1, 2, 0]
