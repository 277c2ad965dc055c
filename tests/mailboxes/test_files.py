import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import sys
import tracemalloc

import lz4.frame
import pytest

from spamd.errors import BadInput
from spamd.mailboxes import files as mailboxes
from spamd.mailboxes.files import Item, read_index, read_messages, total_bytes

SEPARATOR = b"From sales@example.org Mon Jan  4 10:00:00 2027\n"
MESSAGES = [b"Subject: one\n\nhi\n\nFrom now on, more\nNote: this\n", b"Subject: two\n\nbye\n"]


def mbox(messages):
    return b"".join(SEPARATOR + message + b"\n" for message in messages)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def items(path, max_bytes=10_000):
    found = list(read_messages(str(path), max_bytes))
    assert sum(item.size for item in found) == total_bytes(str(path))
    return found


def test_a_file_is_one_message(tmp_path):
    write(tmp_path, {"a": MESSAGES[0]})
    assert items(tmp_path / "a") == [Item(str(tmp_path / "a"), MESSAGES[0], None, len(MESSAGES[0]))]


@pytest.mark.parametrize(
    "store",
    [
        *(bytes, gzip.compress, bz2.compress, lzma.compress, lz4.frame.compress),
        *(
            lambda data, codec=codec: f"\ufeff{data.decode()}".encode(codec)
            for codec in ("utf-8", "utf-16-le", "utf-16-be")
        ),
    ],
    ids=["plain", "gzip", "bzip2", "xz", "lz4", "BOM", "UTF-16LE", "UTF-16BE"],
)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_an_mbox_splits_only_at_real_separators(tmp_path, store, newline):
    write(tmp_path, {"a": store(mbox(MESSAGES).replace(b"\n", newline))})
    assert [(item.origin, item.raw) for item in items(tmp_path / "a")] == [
        (f"{tmp_path}/a:{number}", message.replace(b"\n", newline)) for number, message in enumerate(MESSAGES, 1)
    ]


def test_chunk_edges_and_oversized_messages_disturb_no_neighbour(tmp_path, monkeypatch):
    chance = random.Random(4)
    for _ in range(40):
        monkeypatch.setattr(mailboxes, "_CHUNK_BYTES", chance.randrange(100, 3000))
        messages = [
            b"To: a\n\n" + b"x" * chance.choice([chance.randrange(6000), 1992, 1993]) + b"\n" for _ in range(20)
        ]
        write(tmp_path, {"a": mbox(messages)})
        assert [item.raw for item in items(tmp_path / "a", 2000)] == [m if len(m) <= 2000 else None for m in messages]


def test_a_large_mbox_needs_little_memory(tmp_path):
    write(tmp_path, {"a": mbox([b"To: a\n\n" + b"x" * size for size in [10_000_000] + [10_000] * 1000])})
    tracemalloc.start()
    count = sum(item.raw is not None for item in read_messages(str(tmp_path / "a"), 100_000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 1000
    assert peak < 3_000_000


def test_a_cut_off_gzip_file_gives_its_whole_messages_and_a_problem(tmp_path):
    last = b"To: a\n\n" + random.Random(5).randbytes(5000)
    write(tmp_path, {"a.gz": gzip.compress(mbox([*MESSAGES, last]))[:-1000]})
    found = items(tmp_path / "a.gz")
    assert [item.raw for item in found] == [*MESSAGES, None]
    assert "damaged gzip" in found[-1].problem


def test_a_maildir_gives_cur_and_new_only_and_never_splits_a_message(tmp_path):
    ignored = dict.fromkeys(["tmp/0", ".Junk/cur/0", "Archive/cur/0", "dovecot.index", "cur/.0"], b"no")
    write(tmp_path, {"new/1": b"one", "cur/2:2,S": mbox(MESSAGES), **ignored})
    assert [item.raw for item in items(tmp_path)] == [b"one", mbox(MESSAGES)]


def test_a_folder_is_read_in_name_order_without_junk_or_trash(tmp_path):
    ignored = dict.fromkeys([".hidden", "Junk/0", "b/spam/0", "Deleted Items/0", "Trash", "Inbox.msf"], b"no")
    write(tmp_path, {"c.mbox": mbox(MESSAGES), "a.eml": b"one", "b/1.eml": b"two", **ignored})
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert [item.raw for item in items(tmp_path)] == [b"one", b"two", *MESSAGES]
    assert [item.raw for item in items(tmp_path / "Junk")] == [b"no"]


def test_bad_files_are_reported_and_the_run_goes_on(tmp_path):
    write(tmp_path, {"a": b"", "b": b"x" * 11, "d": b"fine"})
    (tmp_path / "c").symlink_to("gone")
    problems = ["empty", "larger than the limit of 10 bytes", "No such file or directory", None]
    assert [item.problem for item in items(tmp_path, 10)] == problems


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(gzip.compress(mbox(MESSAGES))))))
    assert [item.raw for item in read_messages("-", 1000)] == MESSAGES


def test_a_missing_path_is_refused_by_name(tmp_path):
    with pytest.raises(BadInput, match="absent: No such file"):
        read_messages(str(tmp_path / "absent"), 1000)


def test_an_index_names_files_relative_to_itself(tmp_path):
    write(tmp_path, {"index": b"\xef\xbb\xbfSPAM ../a b\r\n\r\nham\t/c\r\n"})
    assert list(read_index(str(tmp_path / "index"))) == [(True, f"{tmp_path}/../a b"), (False, "/c")]


def test_a_bad_index_line_is_refused_by_number(tmp_path):
    write(tmp_path, {"index": b"ham a\n\njunk b\n"})
    with pytest.raises(BadInput, match="index, line 3"):
        list(read_index(str(tmp_path / "index")))


def test_importing_loads_no_heavy_library():
    script = "import sys, spamd.mailboxes.files; sys.exit(bool({'gzip', 'msgspec', 'selectolax'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_mbox_saved_with_lone_carriage_returns_reads_like_a_clean_one(tmp_path):
    (tmp_path / "box").write_bytes(b"From a Mon 09:00\rSubject: one\r\rx\r\rFrom b Mon 09:00\rSubject: two\r\ry\r\r")
    raws = [item.raw for item in read_messages(str(tmp_path / "box"), 1000)]
    assert raws == [b"Subject: one\n\nx\n", b"Subject: two\n\ny\n"]


def emlx(raw, flags):
    return b"%-10d\n%b<?xml?><plist><dict><key>flags</key>\n<integer>%d</integer></dict></plist>" % (
        len(raw),
        raw,
        flags,
    )


def test_apple_mails_and_utf16_copies_are_the_message_itself(tmp_path):
    raw = "Subject: Grüße\r\n\r\nBis bald\r\n"
    write(tmp_path, {"1.emlx": emlx(raw.encode(), 8590195713), "2.txt": raw.encode("utf-16")})
    assert [item.raw for item in items(tmp_path)] == [raw.encode()] * 2


def test_an_emlx_of_no_length_is_empty(tmp_path):
    write(tmp_path, {"1.emlx": b"0\nSubject: beyond its end\n"})
    assert [(item.raw, item.problem) for item in items(tmp_path)] == [(None, "empty")]


def test_deleted_mail_is_not_taught_but_can_be_forgotten(tmp_path):
    live = [b"X-Mozilla-Status: 0001\nX-Mozilla-Status2: 00010000\nX-Mozilla-Status: 0008\n", b"X-Status: AF\n"]
    dead = [
        b"X-Mozilla-Status: 0009\n",
        b"x-mozilla-status: 100B\r\n",
        b"X-Mozilla-Status2: 00200000\n",
        b"X-Status: AD\n",
    ]
    write(
        tmp_path,
        {
            "a": mbox(marks + MESSAGES[1] for marks in dead + live),
            "b/cur/1,S=20:2,ST": MESSAGES[0],
            "b/cur/2.T:2,S": MESSAGES[1],
            "c.emlx": emlx(MESSAGES[0], 3),
        },
    )
    taught = [item.raw for item in read_messages(str(tmp_path), 1000, "ham")]
    assert taught == [marks + MESSAGES[1] for marks in [*live, b""]]
    assert len(list(read_messages(str(tmp_path), 1000, "forget"))) == 9


def test_what_is_not_mail_can_be_scanned_but_not_taught(tmp_path):
    write(tmp_path, {"a": b"a shopping list"})
    assert [item.raw for item in items(tmp_path)] == [b"a shopping list"]
    assert [item.problem[:8] for item in read_messages(str(tmp_path), 1000, "spam")] == ["not mail"]
