"""ClickHouse access, migrations, the data directory, and Kafka administration."""
