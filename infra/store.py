"""All access to ClickHouse. Embedded or a server, only `connect` differs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

import clickhouse_connect
import numpy as np
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import Error, StreamFailureError
from numpy.typing import NDArray

from rollscope.infra import native
from rollscope.infra.errors import SetupError, StoreError

DATABASE = "rollscope"

_READ_OWN_WRITES = {
    "insert_quorum": "auto",
    "insert_quorum_parallel": 0,
    "select_sequential_consistency": 1,
    "insert_deduplicate": 0,
}
"""Racing processors rely on a read seeing every finished insert, on whichever replica."""

Row = dict[str, Any]


class Store:
    """Safe to share between threads. Every method blocks, and raises StoreError on failure.

    Values go in as `{name:Type}` parameters, which ClickHouse binds; none is ever pasted into SQL.
    """

    def __init__(
        self, connect: Callable[[], Client], database: str = DATABASE, cluster: str | None = None
    ) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", database, re.ASCII):
            raise SetupError(f"{database!r} is not a database name; use letters, digits and underscores")
        if cluster is not None and not re.fullmatch(r"[\w-]+", cluster, re.ASCII):
            raise SetupError(f"{cluster!r} is not the name of a ClickHouse cluster")
        self.database = database
        self.cluster = cluster
        """The ClickHouse cluster over which the tables are replicated, if any."""
        self._connect = connect
        self._idle: list[Client] = []  # A client serialises its calls, so each caller borrows its own.
        self._types: dict[str, dict[str, str]] = {}

    @classmethod
    def embedded(cls, directory: Path, database: str = DATABASE) -> Self:
        import chdb  # noqa: F401  (so that a missing extra is named)

        if "?" in str(directory):
            raise SetupError(f"chDB cannot open {directory}: choose a path without a question mark")
        return cls(lambda: clickhouse_connect.get_client(interface="chdb", path=str(directory)), database)

    @classmethod
    def server(cls, url: str) -> Self:
        """`url` is http[s]://[USER:PASSWORD@]HOST[:PORT][/DATABASE][?cluster=NAME]."""
        try:
            parts = urlsplit(url)
            port = parts.port or (8443 if parts.scheme == "https" else 8123)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
        except ValueError:  # The message leaves the URL out, as it may hold a password.
            raise SetupError("give ClickHouse as http[s]://[USER:PASSWORD@]HOST[:PORT][/DATABASE]") from None

        cluster = parse_qs(parts.query).get("cluster", [None])[0]
        # Inserts are already grouped, and must be durable on return.
        settings: dict[str, Any] = {"async_insert": 0, **(_READ_OWN_WRITES if cluster else {})}

        def connect() -> Client:
            return clickhouse_connect.get_client(
                interface=parts.scheme,
                host=parts.hostname,
                port=port,
                username=unquote(parts.username or "default"),
                password=unquote(parts.password or ""),
                autogenerate_session_id=False,
                connect_timeout=5,
                send_receive_timeout=120,
                settings=settings,
            )

        return cls(connect, parts.path.strip("/") or DATABASE, cluster)

    def with_settings(self, settings: Mapping[str, int]) -> Self:
        """The same database through clients of its own, on which these hold for every query."""

        def connect() -> Client:
            client = self._connect()
            if hasattr(client, "url"):
                for name, value in settings.items():
                    client.set_client_setting(name, value)
            else:  # chDB ignores limits that come with a query, and `readonly` could not be taken back.
                client.command("SET " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
            return client

        return type(self)(connect, self.database, self.cluster)

    @contextmanager
    def _client(self, *, in_database: bool = True) -> Iterator[Client]:
        try:
            try:
                client = self._idle.pop()
            except IndexError:
                client = self._connect()
            client.database = self.database if in_database else None
            try:
                yield client
            finally:
                self._idle.append(client)
        except (Error, StreamFailureError, OSError) as error:
            raise StoreError(str(error)) from error

    def has_database(self) -> bool:
        with self._client(in_database=False) as client:
            return bool(client.command(f"EXISTS DATABASE {self.database}"))

    @property
    def create_database_sql(self) -> str:
        engine = f"Replicated('/clickhouse/databases/{self.database}', '1', '{{replica}}')"
        replicated = f" ON CLUSTER `{self.cluster}` ENGINE = {engine}" if self.cluster else ""
        return f"CREATE DATABASE IF NOT EXISTS {self.database}{replicated}"

    def create_database(self) -> None:
        if not self.has_database():  # A user may have rights in the database, and none to create one.
            with self._client(in_database=False) as client:
                client.command(self.create_database_sql)

    def execute(self, sql: str, /, **parameters: Any) -> None:
        with self._client() as client:
            client.command(sql, parameters=parameters or None)

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        with self._client() as client:
            return list(client.query(sql, parameters=parameters or None).named_results())

    def columns(self, count: int, sql: str, /, **parameters: Any) -> Sequence[Sequence[Any]]:
        """The result as `count` columns, which is much faster than rows where there are many."""
        with self._client() as client:
            result = client.query(sql, parameters=parameters or None, column_oriented=True)
            return result.result_columns or [[] for _ in range(count)]

    def arrays(self, types: str, sql: str, /, **parameters: Any) -> list[NDArray[Any]]:
        """Columns of numbers, faster still. `types` are NumPy's names for exactly the result's: "i8,f8"."""
        with self._client() as client:
            rows = client.raw_query(sql, parameters=parameters or None, fmt="RowBinary")
        table = np.frombuffer(rows, np.dtype(types).newbyteorder("<"))
        return [table[name].copy() for name in table.dtype.names or ()]

    def raw(self, sql: str, output: str) -> bytes:
        """The result in one of ClickHouse's formats. Nothing in `sql` is taken for a parameter."""
        with self._client() as client:
            return client.raw_query(sql, fmt=output)

    def stream(self, sql: str, /, **parameters: Any) -> Iterator[Row]:
        """The result a block at a time, so that its size does not matter."""
        with self._client() as client, client.query_row_block_stream(sql, parameters=parameters) as blocks:
            for block in blocks:
                names = blocks.source.column_names
                yield from (dict(zip(names, row, strict=True)) for row in block)

    def insert(self, table: str, columns: Mapping[str, Sequence[Any]]) -> None:
        if table not in self._types:
            self._types[table] = {row["name"]: row["type"] for row in self.rows(f"DESCRIBE {table}")}
        with self._client() as client:
            client.insert(
                table,
                list(columns.values()),
                column_names=list(columns),
                column_type_names=[self._types[table][name] for name in columns],
                column_oriented=True,
            )

    def insert_arrays(self, table: str, columns: Mapping[str, native.Column]) -> None:
        settings = {"optimize_on_insert": 0}  # Collapsing repeats is half the cost, and merges do it too.
        with self._client() as client:
            client.raw_insert(table, list(columns), native.block(columns), settings, fmt="Native")

    def insert_rows(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            self.insert(table, {name: [row[name] for row in rows] for name in rows[0]})

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
