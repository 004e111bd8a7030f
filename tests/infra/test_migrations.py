import pytest

from rollscope.infra.errors import SetupError
from rollscope.infra.migrate import consumer_group, migrate, migrations

VIEWS = {"metrics", "rollouts", "trained", "restarts", "evals", "costs", "datasets", "dead_letters"}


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
