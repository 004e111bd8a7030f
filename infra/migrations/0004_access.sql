CREATE TABLE IF NOT EXISTS access_tokens (
    id String,
    hash String COMMENT 'SHA-256 of the secret',
    name String,
    scopes Array(String),
    cluster String,
    created Float64,
    revoked UInt8
) ENGINE = ReplacingMergeTree(revoked) ORDER BY id
SETTINGS $DURABLE
COMMENT 'Internal: access tokens';
