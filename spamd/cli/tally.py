"""Count what became of each message in `learn` and `forget`, with progress on a terminal."""

from collections.abc import Callable, Iterable

from spamd.cli.messages import Answer
from spamd.cli.output import print_json, progress, score_change, warn
from spamd.errors import BadInput
from spamd.mailboxes.files import Item
from spamd.wording import printable


class Tally:
    def __init__(self, *outcomes: str, as_json: bool) -> None:
        self.counts = dict.fromkeys((*outcomes, "unreadable"), 0)
        self._as_json = as_json
        self._last: Answer = {}
        self._personal = 0

    def run(self, answers: Iterable[tuple[Item, Answer]], total_bytes: Callable[[], int] | None) -> None:
        """Print the counts, even of a run that is cut short. With no `total_bytes`, no progress is shown."""
        try:
            with progress("", total_bytes) as advance:
                for item, self._last in answers:
                    if item.problem:
                        warn(f"{printable(item.origin)}: {item.problem}; skipped.")
                    self.counts[self._last.get("outcome", "unreadable")] += 1
                    self._personal += self._last.get("personal", False)
                    advance(item.size)
        except BaseException:
            if any(self.counts.values()):
                self._print()
            raise
        self._print()

    def require_a_message(self) -> None:
        if 0 < self.counts["unreadable"] == sum(self.counts.values()):
            raise BadInput("No message could be read.")
        if not any(self.counts.values()):
            warn("Found no messages, or none that are new and not deleted.")

    def _print(self) -> None:
        receipt = self._last if sum(self.counts.values()) == 1 and "readable" not in self.counts else {}
        if self._as_json:
            print_json(self.counts | ({"personal": self._personal} if self._personal else {}) | receipt)
            return
        if "before" in receipt:
            print(score_change(receipt))
        print(", ".join(f"{count} {outcome}" for outcome, count in self.counts.items()))
        if self._personal:
            print(f"{self._personal} personal: for this user alone, since one user can move the site only so far.")
