"""Numbered, forward-only SQL migrations.

A migration may be cut short, or run by two replicas at once, so each statement must be safe to repeat.
A released migration is never edited: add the next one.
"""

import re
from dataclasses import dataclass
from importlib.resources import files

from rollscope.infra.errors import SetupError
from rollscope.infra.store import Store

DURABLE = (
    "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, "
    # Compact parts have a few files to sync, not a few for each column. Merged parts are synced, so
    # their sources need not linger.
    "min_bytes_for_wide_part = 67108864, old_parts_lifetime = 30"
)
"""What `$DURABLE` stands for in a migration. ClickHouse syncs nothing by default."""

_LOG = f"""
CREATE TABLE IF NOT EXISTS migrations (
    version UInt32, name String, applied DateTime64(6) DEFAULT now64(6), id UUID DEFAULT generateUUIDv4()
) ENGINE = MergeTree ORDER BY version SETTINGS {DURABLE}
"""


@dataclass(frozen=True)
class Migration:
    version: int
    name: str
    sql: str

    @property
    def statements(self) -> list[str]:
        parts = re.split(r";[ \t]*$", self.sql.replace("$DURABLE", DURABLE), flags=re.MULTILINE)
        return [part.strip() for part in parts if part.strip()]


def migrations() -> list[Migration]:
    folder = files("rollscope.infra") / "migrations"
    found = sorted((file.name, file) for file in folder.iterdir() if file.name.endswith(".sql"))
    return [Migration(int(name.split("_")[0]), name, file.read_text("utf-8")) for name, file in found]


def stored_version(store: Store) -> int:
    if not store.rows("EXISTS TABLE migrations")[0]["result"]:
        return 0
    return int(store.rows("SELECT max(version) AS version FROM migrations")[0]["version"])


def migrate(store: Store) -> None:
    """Brings the store up to date. One written by a newer Rollscope is refused, untouched."""
    known = migrations()
    store.create_database()
    current = stored_version(store)
    if current > known[-1].version:
        raise SetupError(
            f"this store has schema version {current}, and this Rollscope knows only up to "
            f"{known[-1].version}. Upgrade Rollscope; the store was left untouched"
        )
    for migration in known[current:]:
        for statement in (_LOG, *migration.statements):
            store.execute(statement)
        store.insert_rows("migrations", [{"version": migration.version, "name": migration.name}])


def consumer_group(store: Store) -> str:
    """Offsets say what one store holds, so each store has its own group. A new one reads from the start."""
    return f"rollscope-{store.rows('SELECT id FROM migrations ORDER BY applied, id LIMIT 1')[0]['id']}"
