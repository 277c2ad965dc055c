"""Bring a journal of format 1 up to date."""

import msgspec

from spamd.store.journal import FORMAT, LATER_HEADER_COLUMNS, Head, Journal, chunks
from spamd.store.lesson import Lesson, kind_of
from spamd.store.tables import LESSONS, checksum, stamp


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


def migrate(journal: Journal) -> None:
    """Call this inside `writing()`, whose one commit makes it happen whole or not at all. Tokens stay as they are."""
    header = journal.header()
    if header[0] == FORMAT:
        return
    _, key, expected = header
    # The header goes first, which makes this wait for the nodes that are reading.
    journal.query("DELETE FROM spamd_meta")
    for column in LATER_HEADER_COLUMNS:
        journal.query(f"ALTER TABLE spamd_meta ADD COLUMN {column}")
    journal.query("ALTER TABLE spamd_lessons RENAME TO spamd_format1")
    journal.create_tables()
    old_sum = new_sum = last_id = 0
    for rows in chunks(journal.pages("spamd_format1", FORMAT1_COLUMNS)):
        lessons = [Format1Lesson(*row) for row in rows]
        if not all(isinstance(x.teacher, str) and isinstance(x.source, str) for x in lessons):
            raise journal.damaged("a lesson's text is no longer text")
        packed = [LESSONS.pack(lesson.migrated()) for lesson in lessons]
        journal.execute_many(LESSONS.insert, packed)
        old_sum += sum(map(checksum, lessons))
        new_sum += sum(values[-1] for values in packed)
        last_id = lessons[-1].id
    if stamp([old_sum]) != expected:
        raise journal.damaged("its lessons do not match its checksum")
    journal.query("DROP TABLE spamd_format1")
    journal.set_head(Head(key, lessons=stamp([new_sum]), last_id=last_id))
