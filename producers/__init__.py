"""What sends events: the SDK, its transports, the importers and the demo trainer."""
