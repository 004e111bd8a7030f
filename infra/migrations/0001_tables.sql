-- Raw tables hold each event once. An event is identified by its batch and its index there, which are
-- in every sort key, so a repeat collapses. Read them with FINAL. `stamp` marks the write that stored
-- a row. No table is partitioned: event times are the producer's, and can be anything.

CREATE TABLE IF NOT EXISTS raw_events (
    run LowCardinality(String),
    type LowCardinality(String),
    time Float64 CODEC(Delta, ZSTD),
    batch String CODEC(ZSTD),
    idx UInt32 CODEC(Delta, ZSTD),
    cluster LowCardinality(String),
    worker LowCardinality(String),
    step Int64 COMMENT '-1 where the event has none' CODEC(Delta, ZSTD),
    body String COMMENT 'The other fields as JSON, without metrics and trained rollouts' CODEC(ZSTD),
    stamp UInt64 CODEC(ZSTD),
    INDEX by_stamp stamp TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree ORDER BY (run, type, time, batch, idx)
SETTINGS $DURABLE
COMMENT 'Internal: every event but rollouts';

CREATE TABLE IF NOT EXISTS raw_points (
    run LowCardinality(String),
    metric LowCardinality(String),
    step Int64 CODEC(DoubleDelta, ZSTD),
    time Float64 CODEC(Delta, ZSTD),
    batch String CODEC(ZSTD),
    idx UInt32 CODEC(Delta, ZSTD),
    value Float64 CODEC(ZSTD)
) ENGINE = ReplacingMergeTree ORDER BY (run, metric, step, time, batch, idx)
SETTINGS $DURABLE, index_granularity = 2048
COMMENT 'Internal: logged scalars';

CREATE TABLE IF NOT EXISTS raw_rollouts (
    run LowCardinality(String),
    step Int64 CODEC(Delta, ZSTD),
    time Float64 CODEC(Delta, ZSTD),
    batch String CODEC(ZSTD),
    idx UInt32 CODEC(Delta, ZSTD),
    cluster LowCardinality(String),
    worker LowCardinality(String),
    dataset LowCardinality(String),
    `group` String CODEC(ZSTD),
    id String CODEC(ZSTD),
    harness LowCardinality(String),
    reward Nullable(Float64) CODEC(ZSTD),
    passed Nullable(Bool) CODEC(ZSTD),
    error String CODEC(ZSTD),
    prompt_tokens Nullable(Int64) CODEC(ZSTD),
    response_tokens Nullable(Int64) CODEC(ZSTD),
    turns Nullable(Int64) CODEC(ZSTD),
    seconds Nullable(Float64) CODEC(ZSTD),
    text String CODEC(ZSTD),
    extra String COMMENT 'Unknown fields, as JSON' CODEC(ZSTD),
    stamp UInt64 CODEC(ZSTD),
    INDEX by_stamp stamp TYPE minmax GRANULARITY 1,
    INDEX by_time time TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree ORDER BY (run, step, time, batch, idx)
SETTINGS $DURABLE
COMMENT 'Internal: generated rollouts. An absent string is empty';

CREATE TABLE IF NOT EXISTS raw_trained (
    run LowCardinality(String),
    step Int64 CODEC(Delta, ZSTD),
    time Float64 CODEC(Delta, ZSTD),
    batch String CODEC(ZSTD),
    idx UInt32 CODEC(Delta, ZSTD),
    position UInt32 COMMENT 'Which rollout of the event' CODEC(Delta, ZSTD),
    span UInt32 COMMENT 'Which span of the rollout' CODEC(ZSTD),
    cluster LowCardinality(String),
    worker LowCardinality(String),
    dataset LowCardinality(String),
    id String CODEC(ZSTD),
    reward Nullable(Float64) CODEC(ZSTD),
    oldest Int64 COMMENT 'The largest lag in the rollout' CODEC(ZSTD),
    newest Int64 COMMENT 'The smallest lag in the rollout' CODEC(ZSTD),
    version Int64 CODEC(ZSTD),
    lag Int64 CODEC(ZSTD),
    tokens Int64 COMMENT '0 in the one row of a rollout without spans' CODEC(ZSTD),
    measured Bool COMMENT 'The span has mismatch sums' CODEC(ZSTD),
    compared Int64 CODEC(ZSTD),
    d_sum Float64 CODEC(ZSTD),
    k3_sum Float64 CODEC(ZSTD),
    chi2_sum Float64 CODEC(ZSTD),
    abs_sum Float64 CODEC(ZSTD),
    squares_sum Float64 CODEC(ZSTD),
    abs_max Float64 CODEC(ZSTD),
    over Array(Int64) CODEC(ZSTD),
    stamp UInt64 CODEC(ZSTD),
    INDEX by_stamp stamp TYPE minmax GRANULARITY 1,
    INDEX by_time time TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree ORDER BY (run, step, time, batch, idx, position, span)
SETTINGS $DURABLE
COMMENT 'Internal: trained rollouts, a row for each policy version in each';

CREATE TABLE IF NOT EXISTS raw_dead_letters (
    key String COMMENT 'A hash of the payload',
    received Float64,
    run String,
    reason String CODEC(ZSTD),
    payload String CODEC(ZSTD),
    replayed UInt8
) ENGINE = ReplacingMergeTree(replayed) ORDER BY key
SETTINGS $DURABLE
COMMENT 'Internal: rejected input';

-- Derived tables are recomputed from the raw ones, never added to. `version` counts the input that a
-- result saw, so where processors race the most complete result wins. An empty dataset or cluster
-- means all of them.

CREATE TABLE IF NOT EXISTS derived_series (
    run LowCardinality(String),
    dataset LowCardinality(String),
    cluster LowCardinality(String),
    step Int64,
    family LowCardinality(String),
    version UInt64,
    first_time Float64,
    last_time Float64,
    names Array(LowCardinality(String)),
    numbers Array(Float64) CODEC(ZSTD),
    times Array(Float64) COMMENT 'The last event behind each number, which tells its attempt' CODEC(ZSTD)
) ENGINE = ReplacingMergeTree(version) ORDER BY (run, dataset, cluster, step, family)
SETTINGS $DURABLE, index_granularity = 128
COMMENT 'Internal: computed metrics for each step, superseded ones included';

CREATE TABLE IF NOT EXISTS derived_minutes (
    run LowCardinality(String),
    dataset LowCardinality(String),
    cluster LowCardinality(String),
    minute Int64 COMMENT 'Covers the 60 seconds up to and including 60 * minute',
    source LowCardinality(String),
    version UInt64,
    sums Map(LowCardinality(String), Float64) CODEC(ZSTD)
) ENGINE = ReplacingMergeTree(version) ORDER BY (run, dataset, cluster, minute, source)
SETTINGS $DURABLE, index_granularity = 2048
COMMENT 'Internal: sums behind the rolling values';

CREATE TABLE IF NOT EXISTS derived_ledgers (
    run String,
    version UInt64,
    fingerprint String COMMENT 'Changes whenever the restarts may have',
    restarts Array(Tuple(
        time Float64, resume_step Nullable(Int64), reason Nullable(String),
        lost_seconds Float64, lost_usd Nullable(Float64)
    )),
    periods Array(Tuple(
        cluster String, pool String, start Float64, end Float64, usd_per_hour Float64, gpus Nullable(Int64)
    )),
    steps Array(Int64) CODEC(Delta, ZSTD),
    times Array(Float64) CODEC(Delta, ZSTD),
    wall Array(Float64) COMMENT 'NaN, here and below, is no value' CODEC(ZSTD),
    step_usd Array(Float64) CODEC(ZSTD),
    total_usd Array(Float64) CODEC(ZSTD),
    lost_usd Array(Float64) CODEC(ZSTD)
) ENGINE = ReplacingMergeTree(version) ORDER BY run
SETTINGS $DURABLE, index_granularity = 1
COMMENT 'Internal: restarts and cost, a row for each run';

CREATE TABLE IF NOT EXISTS derived_runs (
    run String,
    first_time SimpleAggregateFunction(min, Float64),
    heard SimpleAggregateFunction(max, Float64) COMMENT 'The last sign of life, or -1',
    revisions SimpleAggregateFunction(sumMap, Map(String, UInt64)) COMMENT 'By event type; changes with every write of it'
) ENGINE = AggregatingMergeTree ORDER BY run
SETTINGS $DURABLE
COMMENT 'Internal: which runs exist';
