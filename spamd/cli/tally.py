"""Count what became of each message in `learn` and `forget`, with progress on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from spamd.cli.messages import Answer
from spamd.cli.output import print_json, printable, warn
from spamd.errors import BadInput
from spamd.mail.mailboxes import Item


class Tally:
    def __init__(self, *outcomes: str, as_json: bool) -> None:
        self.counts = dict.fromkeys((*outcomes, "unreadable"), 0)
        self._as_json = as_json
        self._last: Answer = {}

    def run(self, answers: Iterable[tuple[Item, Answer]], total_bytes: Callable[[], int] | None) -> None:
        """Print the counts, even of a run that is cut short. With no `total_bytes`, no progress is shown."""
        try:
            with _progress(total_bytes) as advance:
                for item, self._last in answers:
                    if item.problem:
                        warn(f"{printable(item.origin)}: {item.problem}; skipped.")
                    self.counts[self._last.get("outcome", "unreadable")] += 1
                    advance(item.size)
        except BaseException:
            if any(self.counts.values()):
                self._print()
            raise
        self._print()

    def require_a_message(self) -> None:
        if 0 < self.counts["unreadable"] == sum(self.counts.values()):
            raise BadInput("No message could be read.")

    def _print(self) -> None:
        receipt = self._last if sum(self.counts.values()) == 1 and "readable" not in self.counts else {}
        if self._as_json:
            print_json(self.counts | receipt)
            return
        if "before" in receipt:
            print(f"Log-odds of spam: {receipt['before']:+.2f} before, {receipt['after']:+.2f} after.")
        print(", ".join(f"{count} {outcome}" for outcome, count in self.counts.items()))


@contextmanager
def _progress(total_bytes: Callable[[], int] | None) -> Iterator[Callable[[int], None]]:
    if not (total_bytes and sys.stderr.isatty()):
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), "{task.fields[messages]:,} messages", TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task, messages = bar.add_task("", total=total_bytes() or None, messages=0), 0

        def advance(size: int) -> None:
            nonlocal messages
            messages += 1
            bar.update(task, advance=size, messages=messages)

        yield advance
