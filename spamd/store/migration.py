"""Bring a journal of format 1 up to date."""

from collections.abc import Iterator

import msgspec

from spamd.store.journal import FORMAT, LATER_HEADER_COLUMNS, Journal, StoreHead, chunks
from spamd.store.lesson import Lesson, kind_of
from spamd.store.tables import LESSONS, checksum, stamp
from spamd.telemetry.log import log


class Format1Lesson(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Release 0.1.0 asks for these columns before it looks at the format, so later formats keep them all."""

    id: int  # Also its time.
    identity: bytes
    teacher: str
    source: str
    label: int
    fingerprint: int
    heading: int
    sketch: bytes
    weight: int
    disputed: int
    top_ups: bytes
    evicts: bytes
    tokens_crc: int

    def migrated(self) -> Lesson:
        """The same on every node, so that a cluster's copies stay equal to its database."""
        return Lesson(**msgspec.structs.asdict(self), time=self.id, kind=kind_of(self.teacher))


FORMAT1_COLUMNS = ", ".join(Format1Lesson.__struct_fields__)


def format1_lessons(journal: Journal, expected: int, table: str = "spamd_lessons") -> Iterator[Format1Lesson]:
    """`expected` is the header's stamp. Damage may show only at the end."""
    total = 0
    for row in journal.pages(table, FORMAT1_COLUMNS):
        lesson = Format1Lesson(*row)
        if not (isinstance(lesson.teacher, str) and isinstance(lesson.source, str)):
            break
        total += checksum(lesson)
        yield lesson
    if stamp([total]) != expected:
        raise journal.damaged("its lessons do not match its checksum")


def migrate(journal: Journal) -> None:
    """Call this inside `writing()`, whose one commit makes it happen whole or not at all. Tokens stay as they are."""
    version, key, expected, *_ = journal.header()
    if version == FORMAT:
        return
    # The header goes first, which makes this wait for the nodes that are reading.
    journal.query("DELETE FROM spamd_meta")
    for column in LATER_HEADER_COLUMNS:
        journal.query(f"ALTER TABLE spamd_meta ADD COLUMN {column}")
    journal.query("ALTER TABLE spamd_lessons RENAME TO spamd_format1")
    journal.create_tables()
    total = last_id = 0
    for lessons in chunks(format1_lessons(journal, expected, "spamd_format1")):
        packed = [LESSONS.pack(lesson.migrated()) for lesson in lessons]
        journal.execute_many(LESSONS.insert, packed)
        total, last_id = total + sum(values[-1] for values in packed), lessons[-1].id
    journal.query("DROP TABLE spamd_format1")
    journal.set_head(StoreHead(key, lessons=stamp([total]), last_id=last_id))
    log("store_migrated", store=journal.name, old_format=version, new_format=FORMAT)
