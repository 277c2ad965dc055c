"""Find a needle in a message without looking closely at its attachments."""

_WINDOW_BYTES = 1 << 14


def find_outside_base64(raw: bytes, needle: bytes, mark: int, start: int, end: int) -> int:
    """`raw.find`, where `needle[mark]` is a byte that base64 never holds. Seeking one byte is ten times quicker."""
    while (marked := raw.find(needle[mark], start + mark, end)) >= 0:
        start = marked - mark
        found = raw.find(needle, start, min(end, start + _WINDOW_BYTES + len(needle)))
        if found >= 0:
            return found
        start += _WINDOW_BYTES
    return -1
