"""From batches to numbers: the Faust agent, the writes behind it, and the reads that the API serves."""
