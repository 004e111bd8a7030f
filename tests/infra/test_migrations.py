from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rollscope.infra.errors import SetupError, StoreError
from rollscope.infra.migrate import consumer_group, migrate, migrations
from rollscope.infra.sql.allowed import VIEWS
from rollscope.infra.store import Store


def contents(store):
    tables = store.rows(
        "SELECT name, create_table_query, total_rows FROM system.tables WHERE database = currentDatabase()"
    )
    return {table["name"]: table for table in tables}


def test_migrations_are_numbered_without_gaps():
    assert [migration.version for migration in migrations()] == list(range(1, len(migrations()) + 1))


def test_a_new_store_gets_the_views_and_synced_tables_and_a_second_start_changes_nothing(empty_store, store):
    migrate(empty_store)
    first, group = contents(empty_store), consumer_group(empty_store)
    migrate(empty_store)

    assert (contents(empty_store), consumer_group(empty_store)) == (first, group)
    assert group != consumer_group(store)
    assert [empty_store.rows(f"SELECT * FROM {view}") for view in VIEWS] == [[]] * len(VIEWS)
    definitions = [table["create_table_query"] for table in first.values()]
    assert all("fsync_after_insert = 1" in sql for sql in definitions if "MergeTree" in sql)


def test_a_migration_that_was_cut_short_is_run_again(empty_store):
    migrate(empty_store)
    complete = set(contents(empty_store))
    empty_store.execute("TRUNCATE TABLE migrations")
    empty_store.execute("DROP VIEW costs")
    migrate(empty_store)
    assert set(contents(empty_store)) == complete


def test_a_store_from_a_newer_version_is_refused_untouched(empty_store):
    migrate(empty_store)
    empty_store.execute("DROP VIEW costs")
    empty_store.insert_rows("migrations", [{"version": 999, "name": "future"}])
    before = contents(empty_store)
    with pytest.raises(SetupError, match=r"version 999.*Upgrade"):
        migrate(empty_store)
    assert contents(empty_store) == before


def test_replicas_that_start_together_end_with_one_schema_and_one_group(empty_store, store):
    def start(_):
        for _ in range(5):  # As a server does, which takes a failure for a store that is not up yet.
            with suppress(StoreError):
                return migrate(empty_store)
        raise AssertionError("it never got through")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, range(4)))
    assert set(contents(empty_store)) == set(contents(store))
    assert all(column["comment"] for view in VIEWS for column in empty_store.rows(f"DESCRIBE {view}"))


def test_for_a_clickhouse_cluster_every_table_is_replicated_and_every_statement_parses(store):
    statements = [Store.server("http://127.0.0.1/db?cluster=main").create_database_sql]
    statements += [sql for migration in migrations() for sql in migration.statements(replicated=True)]
    parsed = [
        store.rows("SELECT formatQuerySingleLine({sql:String}) AS text", sql=sql)[0]["text"]
        for sql in statements
    ]
    assert "ON CLUSTER main ENGINE = Replicated(" in parsed[0]
    assert all("ENGINE = Replicated" in sql for sql in parsed if sql.startswith("CREATE TABLE"))
