"""What each route needs. A route that is not listed here is refused to everyone."""

from typing import Literal

from fastapi import HTTPException, Request

from rollscope.schemas.access import Scope, Token

_ROUTES: dict[Scope | Literal["nothing"], tuple[str, ...]] = {
    "nothing": ("health", "page", "asset", "get_session", "sign_in", "sign_out", "ping"),
    "ingest": ("post_events",),
    "read": (
        *("list_runs", "get_summary", "get_config", "list_findings", "get_timeline", "list_evals"),
        *("list_datasets", "get_sampler", "list_rollouts", "list_tallies", "export_run", "stream"),
        *("get_glossary", "list_metrics", "get_series", "get_breakdown", "get_rolling"),
        *("list_dead_letters", "metrics"),
    ),
    "sql": ("query",),
    "admin": ("replay_dead_letters", "delete_run", "list_tokens", "create_token", "revoke_token"),
}
NEEDS = {name: scope for scope, names in _ROUTES.items() for name in names}
"""By the name of the route's function."""


async def enforce(request: Request) -> None:
    needed = NEEDS.get(request.scope["endpoint"].__name__)
    caller: Token | None = request.state.caller
    if needed == "nothing":
        return
    if needed is None:
        raise HTTPException(403, "this route has no access rule")
    if caller is None:
        why = "that token is unknown or revoked" if request.state.secret else "a token is needed"
        advice = "send one as `Authorization: Bearer TOKEN`, or set ROLLSCOPE_TOKEN"
        raise HTTPException(401, f"{why}; {advice}", {"WWW-Authenticate": "Bearer"})
    if not caller.allows(needed):
        raise HTTPException(403, f"this needs a token with the {needed} scope")
