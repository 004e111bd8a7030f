"""The sums behind the rolling values, by minute and slice, from raw rows."""

from rollscope.processors.reads.families import every_slice
from rollscope.processors.reads.history import SCOPE

_SOURCES = {
    "rollout": (
        "raw_rollouts",
        {
            "rollouts": "count()",
            "errors": "countIf(error != '')",
            "rewards": "count(reward)",
            "reward_sum": "sum(reward)",
            "with_tokens": "count(response_tokens)",
            "generated_tokens": "sum(response_tokens)",
        },
    ),
    "trained": (
        "raw_trained",
        {
            "spans": "count()",
            "trained_tokens": "sum(tokens)",
            "lag_sum": "sum(toFloat64(lag) * tokens)",
            "compared": "sum(compared)",
            "kl_sum": "-sum(d_sum)",
            "k3_sum": "sum(k3_sum)",
            "fresh_compared": "sumIf(compared, lag = 0)",
            "fresh_kl_sum": "-sumIf(d_sum, lag = 0)",
        },
    ),
}
SOURCES = tuple(_SOURCES)


def minutes_sql(source: str) -> str:
    """Rows shaped like `derived_minutes`. Takes a history's scope, and `minutes`."""
    table, sums = _SOURCES[source]
    pairs = ", ".join(f"'{name}', toFloat64(ifNull({sql}, 0))" for name, sql in sums.items())
    return f"""
    SELECT run, dataset, cluster, toInt64(ceil(time / 60)) AS minute, '{source}' AS source,
        count() AS seen, map({pairs}) AS sums
    FROM {table} FINAL
    WHERE {SCOPE} AND minute IN {{minutes:Array(Int64)}}
        AND time BETWEEN 60 * arrayMin({{minutes:Array(Int64)}}) - 60
            AND 60 * arrayMax({{minutes:Array(Int64)}}) + 1
    GROUP BY {every_slice("run, minute")}
    """
