"""For slime: `--custom-rollout-log-function-path rollscope.integrations.slime.log_rollout`."""

from rollscope.producers.integrations.slime import before_train_step, log_rollout

__all__ = ["before_train_step", "log_rollout"]
