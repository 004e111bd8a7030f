"""The contract: events, batches, API replies and the metric catalogue."""
