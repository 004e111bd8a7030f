"""Plain copies of what trainers pass, made in the call, so that later changes to the originals do not show.

NumPy and torch are recognised by their methods. Neither is imported here.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from rollscope.schemas import limits

PLAIN = frozenset({str, int, float, bool, type(None)})
_NUMBERS = frozenset({float, int, bool, type(None)})
_CONFIG_VALUES = 100_000


def scalar(value: Any) -> Any:
    """A number, a bool or None where it is one in any guise; otherwise text."""
    if type(value) in PLAIN:
        return value
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, dict | list | tuple):
        return json.dumps(free_form(value), ensure_ascii=False)
    if hasattr(value, "item"):
        try:
            item = value.item()
        except (ValueError, RuntimeError, TypeError):
            return f"{type(value).__name__} of shape {tuple(getattr(value, 'shape', ()))}"
        if type(item) in PLAIN:
            return item
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "__index__"):
        return int(value)
    return float(value) if hasattr(value, "__float__") else str(value)


def scalars(values: Any) -> list[Any]:
    return [scalar(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]


def flat_metrics(metrics: Mapping[Any, Any]) -> dict[Any, Any]:
    """Nested names are joined with slashes. What is not a number is left for the sealer to report."""
    if type(metrics) is dict and _NUMBERS.issuperset(map(type, metrics.values())):
        return metrics.copy()
    flat: dict[Any, Any] = {}
    _flatten(metrics, "", flat, 0)
    return flat


def _flatten(metrics: Mapping[Any, Any], prefix: str, flat: dict[Any, Any], depth: int) -> None:
    for key, value in list(metrics.items()):
        name = f"{prefix}{key}" if prefix else key
        if type(value) in _NUMBERS:
            flat[name] = value
        elif not isinstance(value, Mapping | list | tuple):
            try:
                flat[name] = scalar(value)
            except Exception:  # One odd object must not cost the other metrics.
                flat[name] = type(value).__name__
        elif isinstance(value, Mapping) and depth < limits.NESTING:
            _flatten(value, f"{name}/", flat, depth + 1)
        else:
            flat[name] = type(value).__name__


def free_form(value: Any) -> Any:
    """JSON-ready data from a config of any kind: dicts, dataclasses, namespaces, OmegaConf."""
    budget = _CONFIG_VALUES

    def copy(value: Any, parents: tuple[int, ...]) -> Any:
        nonlocal budget
        budget -= 1
        if type(value) in PLAIN:
            return valid_text(value) if isinstance(value, str) else value
        if budget < 0 or len(parents) >= limits.NESTING or id(value) in parents:
            return "..."
        parents = (*parents, id(value))
        try:
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            elif type(value).__name__.endswith("Namespace"):
                value = vars(value)
            if isinstance(value, Mapping):
                return {valid_text(str(key)): copy(item, parents) for key, item in value.items()}
            if isinstance(value, list | tuple | set | frozenset) or type(value).__name__ == "ListConfig":
                return [copy(item, parents) for item in value]
            return copy(scalar(value), parents)
        except Exception:
            return f"<{type(value).__name__}>"

    return copy(value, ())


def valid_text(text: str) -> str:
    """Without lone surrogates, which tokenizers can produce and UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
