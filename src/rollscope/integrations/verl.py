"""For verl, which imports this as a plugin: add "rollscope" to `trainer.logger`."""

from rollscope.producers.integrations.verl_plugin import install

install()
