"""The journal in PostgreSQL, which the nodes of a cluster share."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from spamd.errors import ConfigError, TryLater
from spamd.store.journal import Journal, Unprepared

_WRITER_LOCK = int.from_bytes(b"spamd")
_DEFAULTS = {"connect_timeout": "2", "target_session_attrs": "read-write", "application_name": "spamd"}
# Nothing is set for the session, since a pooler may give each transaction another.
# A node that freezes while it holds the writers' lock must not stop the others for long.
_LIMITS = "SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '5s'"
_BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_LIMITS}"
_BEGIN_WRITING = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_LIMITS};
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
    SELECT pg_advisory_xact_lock({_WRITER_LOCK})"""


class _ConnectionWithTimeout(psycopg.Connection[Any]):
    """Gives up on a server that has frozen, which no TCP or server-side timeout notices."""

    patience: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(gen, interval, timeout or self.patience)


class PostgresJournal(Journal):
    ID_TYPE = "BIGINT"
    name = "The PostgreSQL journal"

    def __init__(self, url: str, patience_seconds: float = 8) -> None:
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
        except psycopg.Error:
            # The driver's message would quote the URL, password and all.
            raise ConfigError("store is not a valid postgresql:// URL. Percent-encode any @ / ? % in it.") from None
        self._patience = patience_seconds
        self._db: _ConnectionWithTimeout | None = None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        assert self._db
        cursor = self._db.execute(sql.replace("?", "%s"), parameters or None, binary=bool(parameters))
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        assert self._db
        self._db.cursor().executemany(sql.replace("?", "%s"), rows)

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)", (name,)))

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction(_BEGIN_READING)

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction(_BEGIN_WRITING)

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            if not self._db:
                self._db = _ConnectionWithTimeout.connect(**self._options, autocommit=True, prepare_threshold=None)
                self._db.patience = self._patience
            self.query(begin)
            yield
            self.query("COMMIT")
        except BaseException as error:
            self.close()  # Which rolls back.
            if isinstance(error, psycopg.errors.UndefinedTable):
                raise Unprepared(
                    f"{self.name} lacks a table ({self._describe(error)}). "
                    "Unless it is being restored, run `spamd restore --replace FILE` with a backup."
                ) from None
            if isinstance(error, psycopg.Error):
                raise TryLater(f"PostgreSQL is unavailable: {self._describe(error)}") from None
            raise

    def _describe(self, error: psycopg.Error) -> str:
        text = str(error).partition("\n")[0]
        password = self._options.get("password")
        return text.replace(password, "***") if password else text
