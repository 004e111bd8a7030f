"""From the arguments of `Run.trained` to its event."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollscope.producers.sdk.token_sums import NumpyOps, Tokens, TorchOps, reduce_tokens
from rollscope.producers.sdk.values import scalar, scalars

_SUMS = ("tokens", "sum", "k3", "chi2", "abs", "squares", "max")
_SHARED_WITH_NUMPY = ("cpu",)
"""NumPy reads tensors on these devices in place, and reduces them several times faster than torch."""
_MAX = 1 + _SUMS.index("max")


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_array(value: Any) -> bool:
    return _is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype != object)


def _is_sequence(value: Any) -> bool:
    if hasattr(value, "ndim"):
        return bool(value.ndim)
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _choose_ops(arrays: Mapping[str, Any]) -> NumpyOps:
    samples: list[Any] = [a if _is_array(a) else next(filter(_is_tensor, a), None) for a in arrays.values()]
    devices = [sample.device for sample in samples if _is_tensor(sample)]
    apart = [device for device in devices if device.type not in _SHARED_WITH_NUMPY]
    return TorchOps(apart[0]) if apart else NumpyOps()


def _lengths(name: str, rows: Any) -> list[int | None]:
    """None stands for a row that is None: it is as long as the others say."""
    if _is_array(rows):
        if rows.ndim != 2:
            raise ValueError(f"{name} has shape {tuple(rows.shape)}, not [rollouts, tokens]")
        return [int(rows.shape[1])] * len(rows)
    if not all(row is None or (_is_sequence(row) and getattr(row, "ndim", 1) == 1) for row in rows):
        raise ValueError(f"{name} must hold a row of tokens for each rollout")
    return [None if row is None else len(row) for row in rows]


def _common_lengths(arrays: Mapping[str, Any]) -> list[int]:
    found = {name: _lengths(name, rows) for name, rows in arrays.items()}
    if len({len(lengths) for lengths in found.values()}) > 1:
        raise ValueError(f"the numbers of rollouts differ: { {n: len(rows) for n, rows in found.items()} }")
    common = []
    for place, row in enumerate(zip(*found.values(), strict=True)):
        given = set(row) - {None}
        if len(given) > 1:
            raise ValueError(f"the lengths of rollout {place} differ: {dict(zip(found, row, strict=True))}")
        common.append(given.pop() or 0 if given else 0)
    return common


def _as_array(ops: NumpyOps, values: Any) -> Any:
    if _is_tensor(values):
        values = values.detach()
        if not isinstance(ops, TorchOps):  # NumPy has no bfloat16.
            narrow = values.is_floating_point() and values.element_size() < 4
            values = (values.float() if narrow else values).cpu().numpy()
    elif not _is_array(values) or values.dtype.kind not in "biuf":
        values = np.array(values, dtype=np.float64)  # None becomes NaN.
    if isinstance(ops, TorchOps):
        if not _is_tensor(values):
            values = ops.xp.from_numpy(
                np.array(values, np.float32 if ops.device.type == "mps" else np.float64)
            )
        values = values.to(ops.device)
    return values


def _flat(ops: NumpyOps, rows: Any, lengths: list[int]) -> Any:
    if _is_array(rows):
        return _as_array(ops, rows).reshape(-1)
    filled = (
        np.full(length, np.nan) if row is None else row for row, length in zip(rows, lengths, strict=True)
    )
    return ops.xp.concatenate([_as_array(ops, row) for row in filled]) if lengths else None


def _one_each(name: str, values: Any, count: int) -> list[Any]:
    if not _is_sequence(values):
        return [scalar(values)] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} entries for {count} rollouts")
    return scalars(values)


@dataclass
class Reduced:
    """Compact, and no longer tied to the caller's arrays. The sealer expands it."""

    table: Any
    about: dict[str, list[Any]]
    versions: list[Any] | None

    def __len__(self) -> int:
        return len(self.about["id"])

    @property
    def weight(self) -> int:
        return int(self.table.nbytes) + 200 * len(self)

    def rollouts(self) -> list[dict[str, Any]]:
        spans: list[dict[Any, list[float]]] = [{} for _ in range(len(self))]
        for place, version, *sums in self.table.tolist():
            own = spans[int(place)]
            version = version if self.versions is None else self.versions[int(place)]
            if earlier := own.get(version):
                pairs = enumerate(zip(earlier, sums, strict=True))
                sums = [max(a, b) if column == _MAX else a + b for column, (a, b) in pairs]
            own[version] = sums
        return [
            {
                **{name: value for name, value in zip(self.about, about, strict=True) if value is not None},
                "spans": [_span(version, sums) for version, sums in own.items()],
            }
            for own, *about in zip(spans, *self.about.values(), strict=True)
        ]


def _span(version: Any, sums: list[float]) -> dict[str, Any]:
    span = {"version": version, "tokens": sums[0]}
    if len(sums) > 1:
        span["mismatch"] = {**dict(zip(_SUMS, sums[1:], strict=False)), "over": sums[1 + len(_SUMS) :]}
    return span


def reduce(versions: Any, per_token: Mapping[str, Any], per_rollout: Mapping[str, Any]) -> Reduced:
    """Raises ValueError where the shapes disagree."""
    if _is_array(versions):
        by_token = versions.ndim > 1
    else:
        by_token = _is_sequence(versions) and any(map(_is_sequence, versions))
    given = {"versions": versions if by_token else None, **per_token}
    arrays = {name: rows for name, rows in given.items() if rows is not None}
    if not arrays:
        raise ValueError("nothing tells how many tokens each rollout has; pass mask")
    lengths = _common_lengths(arrays)
    about = {field: _one_each(field + "s", values, len(lengths)) for field, values in per_rollout.items()}
    ops = _choose_ops(arrays)
    flat = {name: None if rows is None else _flat(ops, rows, lengths) for name, rows in given.items()}
    table = reduce_tokens(ops, Tokens(bounds=np.cumsum([0, *lengths]), **flat))
    return Reduced(table, about, None if by_token else _one_each("versions", versions, len(lengths)))
