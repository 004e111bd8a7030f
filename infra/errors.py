"""Failures whose message is meant for the operator."""


class SetupError(Exception):
    """Rollscope cannot start as configured. The message says what to fix."""


class StoreError(Exception):
    """ClickHouse failed or is out of reach. Trying again may work."""


class QueryRefused(Exception):
    """An analyst's query is wrong, over a limit, or not allowed. `code` is ClickHouse's."""

    def __init__(self, message: str, code: int = 497) -> None:
        super().__init__(message)
        self.code = code
