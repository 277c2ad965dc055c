"""The messages that are attached to a message, each whole and as it was sent."""

from spamd.mail.headers.parsing import message_head
from spamd.mail.mime import EMBEDDED_MESSAGES, Part, Tree

_FILE_ENDINGS = (".eml", ".msg")  # Some programs attach a saved message as a file of no known type.


class _Unopened(Tree):
    """An attached message is one leaf, so what it has attached in turn stays inside it."""

    def _children(self, content_type: bytes, spans: list[tuple[int, int]], depth: int) -> list[Part]:
        if content_type in EMBEDDED_MESSAGES:
            return [Part(self._raw, *spans[0], content_type, b"", b"")]
        return super()._children(content_type, spans, depth)


def attached_messages(raw: bytes) -> list[bytes]:
    return [
        part.content(part.size)
        for part in _Unopened(raw, message_head(raw)).parts
        if part.content_type in EMBEDDED_MESSAGES or part.file_name.lower().endswith(_FILE_ENDINGS)
    ]
