"""`rollscope notice`."""

import time
import uuid
from typing import Any

from rollscope.cli.options import CommandError, Commands, Options, add_url, client, command, run_path
from rollscope.schemas.batch import encode_unchecked


def add_commands(commands: Commands) -> None:
    parser = command(commands, "notice", notice, "Post a note on a run, or give a restart its reason.")
    parser.add_argument("run")
    parser.add_argument("text")
    about = parser.add_mutually_exclusive_group()
    about.add_argument("--step", type=int, help="the step that the note is about")
    about.add_argument("--restart", type=int, metavar="N", help="make the text the reason of the Nth restart")
    add_url(parser)


def notice(options: Options) -> None:
    api, path = client(options), run_path(options.run)
    run = api.json(path)["run"]  # A mistyped name must not begin a new run.
    event: dict[str, Any] = {"type": "notice", "text": options.text, "step": options.step}
    if options.restart is not None:
        restarts = [m for m in api.json(f"{path}/timeline")["timeline"] if m["kind"] == "restart"]
        if not 1 <= options.restart <= len(restarts):
            raise CommandError(f"there is no restart {options.restart}: {run} has had {len(restarts)}")
        event = {
            "type": "restart_reason",
            "at": restarts[options.restart - 1]["time"],
            "reason": options.text,
        }
    batch = {
        "id": uuid.uuid4().hex,
        "run": run,
        "worker": "operator",
        "events": [{**event, "time": time.time()}],
    }
    for rejection in api.json("/events", body=encode_unchecked(batch))["rejected"]:
        raise CommandError(rejection["reason"])
    print(f"Posted: {api.url}/runs/{run}")
