"""The calls that a trainer or a worker makes. They mirror the events in docs/events.md."""

from collections.abc import Mapping
from typing import Any

from rollscope.producers.sdk.handle import Handle, harmless
from rollscope.producers.sdk.values import flat_metrics, scalar
from rollscope.schemas.events import DatasetAction

_METRIC_WEIGHT = 150


class Run(Handle):
    """A handle on one run, from `rollscope.init`. Safe to share between threads, to fork and to pickle.

    No method raises, and only `flush`, `close` and `finish` wait. Numbers may be NumPy's or torch's.
    Every event takes `time`, in Unix seconds, which is now by default.
    """

    _next_step = 1
    _calls_step = False

    def _scalars(self, kind: str, step: Any, metrics: Mapping[str, Any], time: float | None) -> None:
        flat = flat_metrics(metrics)
        step = scalar(step)
        self._emit(kind, time, {"step": step}, _METRIC_WEIGHT * len(flat), metrics=flat)
        if isinstance(step, int) and (kind == "step" or not self._calls_step):
            self._next_step = step + 1

    @harmless
    def log(self, metrics: Mapping[str, Any], step: int | None = None, *, time: float | None = None) -> None:
        """Scalars for a step. Nested names are joined with slashes, and None is no value.

        Without `step`, it is the one after the last `step()`, or failing that after the last `log()`.
        """
        self._scalars("metrics", self._next_step if step is None else step, metrics, time)

    @harmless
    def step(self, step: int, metrics: Mapping[str, Any] | None = None, *, time: float | None = None) -> None:
        """An optimiser step has finished."""
        self._calls_step = True
        if metrics is not None and not hasattr(metrics, "items"):
            self._invalid("step metrics", f"a step's metrics must be a dict, not {type(metrics).__name__}")
            metrics = None
        self._scalars("step", step, {} if metrics is None else metrics, time)

    @harmless
    def rollout(
        self,
        step: int,
        group: str | int,
        *,
        id: str | int | None = None,
        dataset: str | None = None,
        harness: str | None = None,
        reward: float | None = None,
        passed: bool | None = None,
        error: str | BaseException | None = None,
        prompt_tokens: int | None = None,
        response_tokens: int | None = None,
        turns: int | None = None,
        seconds: float | None = None,
        text: str | None = None,
        time: float | None = None,
    ) -> None:
        """One attempt at the prompt `group` has finished, sampled for `step`. Report it before any filter.

        `error` names an infrastructure failure, not a wrong answer.
        """
        fields = {
            "step": step,
            "group": group,
            "id": id,
            "dataset": dataset,
            "harness": harness,
            "reward": reward,
            "passed": passed,
            "error": error,
            "prompt_tokens": prompt_tokens,
            "response_tokens": response_tokens,
            "turns": turns,
            "seconds": seconds,
            "text": text,
        }
        self._emit("rollout", time, fields)

    @harmless
    def trained(
        self,
        step: int,
        versions: Any,
        mask: Any = None,
        rollout_logprobs: Any = None,
        trainer_logprobs: Any = None,
        *,
        ids: Any = None,
        datasets: Any = None,
        rewards: Any = None,
        clusters: Any = None,
        workers: Any = None,
        trainer_version: int | None = None,
        time: float | None = None,
    ) -> None:
        """What `step` trained on. Call it once, or once for each micro-batch or rank.

        `mask` and the log-probs are padded [rollouts, tokens] arrays, NumPy's or torch's, or ragged lists.
        `versions` tells which weights generated each token: per token, per rollout, or one number.
        Version v is the weights after v steps, and step s trains version s − 1 unless `trainer_version`
        says otherwise. The other arguments are per rollout, or one for all; `clusters` and `workers`
        tell where each was generated.
        """
        from rollscope.producers.sdk.trained import reduce  # NumPy loads only for those who need it.

        if (rollout_logprobs is None) != (trainer_logprobs is None):
            self._invalid("one log-prob", "KL needs both rollout_logprobs and trainer_logprobs")
            rollout_logprobs = trainer_logprobs = None
        reduced = reduce(
            versions,
            {"mask": mask, "rollout_logprobs": rollout_logprobs, "trainer_logprobs": trainer_logprobs},
            {"id": ids, "dataset": datasets, "reward": rewards, "cluster": clusters, "worker": workers},
        )
        fields = {"step": step, "trainer_version": trainer_version}
        self._emit("trained", time, fields, reduced.weight, rollouts=reduced)

    @harmless
    def dropped(
        self,
        step: int,
        reason: str,
        rollouts: int,
        *,
        tokens: int | None = None,
        dataset: str | None = None,
        group: str | int | None = None,
        time: float | None = None,
    ) -> None:
        """Rollouts were generated but will not be trained on: `zero_variance`, `stale`, and so on."""
        fields = {"step": step, "reason": reason, "rollouts": rollouts, "tokens": tokens}
        self._emit("dropped", time, {**fields, "dataset": dataset, "group": group})

    @harmless
    def sampler(
        self,
        step: int,
        datasets: Mapping[str, Mapping[str, int]] | None = None,
        *,
        sandboxes: int | None = None,
        time: float | None = None,
    ) -> None:
        """Progress inside a step: for each dataset, `accepted`, `target`, `judged` and `in_flight` groups."""
        progress = {
            str(name): {str(key): scalar(count) for key, count in counts.items()}
            for name, counts in (datasets or {}).items()
        }
        self._emit(
            "sampler", time, {"step": step, "sandboxes": sandboxes}, 400 * len(progress), datasets=progress
        )

    @harmless
    def rate(
        self,
        usd_per_hour: float,
        *,
        pool: str | None = None,
        gpus: int | None = None,
        time: float | None = None,
    ) -> None:
        """The price of this cluster's pool from now on."""
        self._emit("rate", time, {"usd_per_hour": usd_per_hour, "pool": pool, "gpus": gpus})

    @harmless
    def spend(self, usd: float, *, category: str | None = None, time: float | None = None) -> None:
        """A one-off cost: graders, sandboxes."""
        self._emit("spend", time, {"usd": usd, "category": category})

    @harmless
    def eval(
        self,
        step: int,
        benchmark: str,
        score: float,
        *,
        problems: int | None = None,
        note: str | None = None,
        time: float | None = None,
    ) -> None:
        """The score of the checkpoint from `step`."""
        fields = {"step": step, "benchmark": benchmark, "score": score, "problems": problems, "note": note}
        self._emit("eval", time, fields)

    @harmless
    def dataset(
        self,
        name: str,
        action: DatasetAction = "describe",
        *,
        description: str | None = None,
        reason: str | None = None,
        weight: float | None = None,
        time: float | None = None,
    ) -> None:
        """Describes a dataset, or records that it was added, removed or reweighted."""
        fields = {
            "name": name,
            "action": action,
            "description": description,
            "reason": reason,
            "weight": weight,
        }
        self._emit("dataset", time, fields)

    @harmless
    def notice(self, text: str, *, step: int | None = None, time: float | None = None) -> None:
        """A note for the people watching."""
        self._emit("notice", time, {"text": text, "step": step})
