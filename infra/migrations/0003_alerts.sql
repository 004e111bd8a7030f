CREATE TABLE IF NOT EXISTS alert_log (
    id String,
    replica String,
    state Enum8('queued' = 1, 'claimed' = 2, 'released' = 3, 'sent' = 4),
    alert String COMMENT 'As JSON, in the row that queued it' CODEC(ZSTD),
    time DateTime64(6) DEFAULT now64(6)
) ENGINE = MergeTree ORDER BY id
SETTINGS $DURABLE
COMMENT 'Internal: what became of each alert';
