"""The HTTP API. Routes check parameters and call `processors.reads`; they compute nothing."""
