"""`rollscope check`."""

import json

from rollscope.cli.options import Commands, Options, add_url, client, command, run_path
from rollscope.cli.terminal import plain

CRITICAL = 3
"""The exit status. 1 means that the check itself failed, and 2 that it was called wrongly."""


def add_commands(commands: Commands) -> None:
    parser = command(
        commands, "check", check, f"Print a run's findings. Exits with {CRITICAL} on a critical one."
    )
    parser.add_argument("run")
    add_url(parser)
    parser.add_argument("--json", action="store_true", help="print the API's reply")


def check(options: Options) -> int:
    reply = client(options).json(f"{run_path(options.run)}/findings")
    if options.json:
        print(json.dumps(reply, indent=2))
    elif not reply["findings"]:
        print("Nothing stands out.")
    else:
        for finding in reply["findings"]:
            step = "" if finding["step"] is None else f" at step {finding['step']}"
            print(f"{finding['severity']:<8}  {finding['kind']}{step}\n{'':10}{plain(finding['text'])}")
    return CRITICAL if any(finding["severity"] == "critical" for finding in reply["findings"]) else 0
