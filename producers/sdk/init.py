"""Opening a handle."""

import os
from pathlib import Path
from typing import Any, get_args

from rollscope.producers.sdk.run import Run
from rollscope.producers.sdk.settings import OFFLINE, Role, Settings, default_role, default_spool, switched_on
from rollscope.producers.sdk.values import free_form, scalar
from rollscope.producers.transports import DEFAULT_URL, open_transport
from rollscope.schemas import limits, wire
from rollscope.schemas.batch import parse_batch, parse_event
from rollscope.schemas.fields import DEFAULT
from rollscope.schemas.ids import run_id


def _bytes(name: str, megabytes: float) -> int:
    if not isinstance(megabytes, int | float) or not 0 <= megabytes < 2**40:
        raise ValueError(f"{name} must be a number of megabytes, not {megabytes!r}")
    return int(megabytes * limits.MIB)


def init(
    run: str,
    url: str | None = None,
    *,
    role: Role | None = None,
    cluster: str | None = None,
    worker: str | None = None,
    label: str | None = None,
    config: Any = None,
    resume_step: int | None = None,
    reason: str | None = None,
    spool: str | os.PathLike[str] | None = None,
    spool_mb: float = 2048,
    memory_mb: float = 512,
    token: str | None = None,
    strict: bool = False,
    time: float | None = None,
) -> Run:
    """Opens a handle on a run. A trainer's `init` starts an attempt, so each after the first is a restart.

    `url` is http://HOST:PORT, kafka://HOST:PORT[,HOST:PORT...] or "offline". `resume_step` is the last
    step in the checkpoint that was loaded. docs/sdk.md has every setting.

    Raises ValueError on a malformed setting, and never because a server is out of reach.
    """
    if switched_on("ROLLSCOPE_DISABLED"):
        return Run(None)
    if not isinstance(run, str) or not run.strip():
        raise ValueError(f"the run needs a name, not {run!r}")
    if role not in (None, *get_args(Role)):
        raise ValueError(f"role must be 'trainer' or 'worker', not {role!r}")
    url = str(url or os.environ.get("ROLLSCOPE_URL") or DEFAULT_URL)
    settings = Settings(
        run=run_id(run),
        url=url,
        role=role or default_role(),
        cluster=str((os.environ.get("ROLLSCOPE_CLUSTER") or DEFAULT) if cluster is None else cluster),
        worker=None if worker is None else str(worker),
        spool=Path(spool or os.environ.get("ROLLSCOPE_SPOOL") or default_spool(url)).expanduser().absolute(),
        spool_bytes=_bytes("spool_mb", spool_mb),
        memory_bytes=_bytes("memory_mb", memory_mb),
        strict=strict,
        token=token or os.environ.get("ROLLSCOPE_TOKEN"),
    )
    if memory_mb < 1:
        raise ValueError("memory_mb must be at least 1")
    if url != OFFLINE:
        open_transport(url, settings.token)
    parse_batch(wire.seal({"id": "check", **settings.envelope()}, []))
    config = None if config is None else free_form(config)
    if not isinstance(config, dict | None):
        raise ValueError("config must be a dict, a dataclass or a namespace")
    resume_step = scalar(resume_step)
    checked = parse_event(
        {"type": "start", "time": 0 if time is None else scalar(time), "resume_step": resume_step}
    )

    handle = Run(settings)
    handle._live()
    handle._next_step = (getattr(checked, "resume_step", None) or 0) + 1
    if settings.role == "trainer":
        label = label or (run if run != settings.run else None)
        handle._emit(
            "start", time, {"resume_step": resume_step, "reason": reason, "label": label}, config=config
        )
    return handle
