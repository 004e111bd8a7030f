"""Rollscope watches reinforcement-learning post-training, live.

    run = rollscope.init("my-run")
    run.log({"reward": 0.5}, step=1)

`init` and `Run` are the public Python interface, with `rollscope.integrations` and the event models in
`rollscope.schemas.events`. Every other module is internal.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollscope.producers.sdk.init import init
    from rollscope.producers.sdk.run import Run

__all__ = ["Run", "init"]


def __getattr__(name: str) -> Any:
    """The SDK loads on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'rollscope' has no attribute {name!r}")
    from rollscope.producers.sdk import init, run

    globals().update(init=init.init, Run=run.Run)
    return globals()[name]
