"""Remember answers for the short strings that recur in mail: header names, tags, styles and characters."""

from collections.abc import Callable
from typing import TypeVar

_Key = TypeVar("_Key", str, bytes)
_Value = TypeVar("_Value")


class Memo(dict[_Key, _Value]):
    """`memo[key]` is `compute(key)`. It is quicker than `lru_cache`, and keeps no long key alive."""

    __slots__ = ("_compute", "_entries", "_longest")

    def __init__(self, compute: Callable[[_Key], _Value], *, entries: int, longest: int) -> None:
        self._compute: Callable[[_Key], _Value] = compute
        self._entries = entries
        self._longest = longest

    def __missing__(self, key: _Key) -> _Value:
        value = self._compute(key)
        if len(key) <= self._longest:
            if len(self) >= self._entries:
                self.clear()
            self[key] = value
        return value
