"""Failures whose message is meant for the operator."""


class SetupError(Exception):
    """Rollscope cannot start as configured. The message says what to fix."""


class StoreError(Exception):
    """ClickHouse failed or is out of reach. Trying again may work."""
