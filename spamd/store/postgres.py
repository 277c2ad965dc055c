"""The journal in PostgreSQL, which the nodes of a cluster share."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from spamd.errors import ConfigError, TryLater
from spamd.store.journal import Journal
from spamd.store.sqlite import new_key

_WRITER_LOCK = int.from_bytes(b"spamd")
_DEFAULTS = {"connect_timeout": "2", "target_session_attrs": "read-write", "application_name": "spamd"}
# A node that freezes while it holds the writers' lock must not stop the others for long.
_SESSION = "SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '5s'"


class _ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a server that has frozen, which no TCP or server-side timeout notices."""

    patience: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(gen, interval, timeout or self.patience)


class PostgresJournal(Journal):
    ID_TYPE = "BIGINT"
    name = "The PostgreSQL journal"

    def __init__(self, url: str, patience_seconds: float = 8) -> None:
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            # The driver's message would quote the URL, password and all.
            raise ConfigError("store is not a valid postgresql:// URL. Percent-encode any @ / ? % in it.") from None
        self._patience = patience_seconds
        self._db: _ImpatientConnection | None = None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        assert self._db
        cursor = self._db.execute(sql.replace("?", "%s"), parameters or None, binary=bool(parameters))
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        assert self._db
        self._db.cursor().executemany(sql.replace("?", "%s"), rows)

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITER_LOCK})")

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _connect(self) -> None:
        self._db = _ImpatientConnection.connect(**self._options, autocommit=True)
        self._db.patience = self._patience
        self.query(_SESSION)
        if self.query("SHOW synchronous_commit") == [("off",)]:
            self.query("SET synchronous_commit = on")
        if self._lacks_tables():
            with self.writing():
                if self._lacks_tables():
                    self.create(new_key())

    def _lacks_tables(self) -> bool:
        return not self.query("SELECT 1 FROM pg_class WHERE relname = 'spamd_meta' AND pg_table_is_visible(oid)")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            if not self._db:
                self._connect()
            self.query(begin)
            yield
            self.query("COMMIT")
        except BaseException as error:
            self.close()  # Which rolls back.
            if isinstance(error, psycopg.Error):
                raise TryLater(f"PostgreSQL is unavailable: {self._describe(error)}") from None
            raise

    def _describe(self, error: psycopg.Error) -> str:
        text = str(error).partition("\n")[0]
        password = self._options.get("password")
        return text.replace(password, "***") if password else text
