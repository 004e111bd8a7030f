"""For TRL: call `watch(trainer)` before `trainer.train()`."""

from rollscope.producers.integrations.trl import watch

__all__ = ["watch"]
