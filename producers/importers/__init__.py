"""From files that exist already to batches."""
