"""OpenRLHF's console: `Global step N: {...}`, and its evaluations."""

import re

from rollscope.producers.importers.console import Console


class OpenRlhfConsole(Console):
    name = "OpenRLHF console"
    hint = "step "
    pattern = re.compile(
        r"(?:Global step|Eval at step|global_step) (?P<step>\d+)(?:, eval_metrics)?: (?=\{')", re.IGNORECASE
    )
