"""Which of a framework's own metrics plays which role on the dashboard and in the findings.

Original names are always kept; this only points at them. Left out as false friends: TRL's `kl`, which is
against the reference model in one trainer and the rollout policy in the other; OpenRLHF's
`logprobs_diff`, against the reference model; and verl's `best@k`, a bootstrap rather than pass@k.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from rollscope.schemas.catalogue import MISMATCH

Role = Literal[
    "reward", "entropy", "policy_loss", "grad_norm", "staleness", "mismatch", "step_time", "response_length"
]


@dataclass(frozen=True)
class Source:
    metric: str
    """`*` stands for any text."""
    framework: str
    definition: str
    sign: int = 1
    """Multiplying by this gives Rollscope's sign."""


_KL = "mean(rollout log-prob − trainer log-prob)"
_ABS = "mean absolute difference of the two log-probs, which is not a KL"
_ENTROPY = "mean entropy of the policy per token"
_NORM = "norm of the gradient"
_LOSS = "policy-gradient loss"
_SECONDS = "seconds a step"
_LENGTH = "mean response length, in tokens"

SOURCES: dict[Role, tuple[Source, ...]] = {
    "reward": (
        Source("critic/score/mean", "verl", "mean score of trained rollouts, before any KL penalty"),
        Source("critic/rewards/mean", "Rollscope", "mean reward of trained rollouts"),
        Source("dynsam/rewards/mean", "Rollscope", "mean reward of generated rollouts"),
        Source("reward", "TRL", "mean weighted sum of the reward functions"),
        Source("train/reward", "TRL", "mean weighted sum of the reward functions"),
        Source("rollout/raw_reward", "slime", "mean reward before normalisation"),
        Source("train/rollout/reward_mean", "OpenRLHF", "mean reward"),
        Source("reward/avg_raw_reward", "SkyRL", "mean reward before normalisation"),
        Source("*/task_reward", "AReaL", "mean task reward"),
        Source("*reward/mean", "prime-rl", "mean reward"),
    ),
    "entropy": (
        Source("actor/entropy", "verl", _ENTROPY),
        Source("actor/entropy_loss", "verl", _ENTROPY),
        Source("entropy", "TRL", _ENTROPY),
        Source("train/entropy_loss", "slime, OpenRLHF", _ENTROPY),
        Source("entropy/all/mean", "prime-rl", _ENTROPY),
        Source("policy/policy_entropy", "SkyRL", _ENTROPY),
        Source("*/entropy", "AReaL", _ENTROPY),
    ),
    "policy_loss": (
        Source("actor/pg_loss", "verl", _LOSS),
        Source("train/pg_loss", "slime", _LOSS),
        Source("loss", "TRL", "the training loss, with any KL penalty"),
    ),
    "grad_norm": (
        Source("actor/grad_norm", "verl", _NORM),
        Source("grad_norm", "TRL", _NORM),
        Source("train/grad_norm", "slime", _NORM),
        Source("optim/grad_norm", "prime-rl", _NORM),
        Source("train/actor_grad_norm", "OpenRLHF", _NORM),
        Source("*actor*/grad_norm", "AReaL", _NORM),
    ),
    "staleness": (
        Source("partial/avg_staleness", "Rollscope", "mean lag over tokens"),
        Source("training/off_policy/trajectory_staleness/mean", "verl", "mean of each rollout's newest lag"),
        Source("sample/staleness_mean", "TRL", "mean lag over rollouts"),
        Source("off_policy/mean", "prime-rl", "mean of each rollout's oldest lag"),
        Source("async/staleness_mean", "SkyRL", "mean lag over groups"),
        Source("*/sample_staleness_theta_avg", "AReaL", "mean lag over rollouts"),
    ),
    "mismatch": (
        Source(MISMATCH + "kl", "Rollscope", _KL),
        Source("rollout_corr/kl", "verl", _KL),
        Source("sampling/sampling_logp_difference/mean", "TRL", _ABS),
        Source("train/train_rollout_logprob_abs_diff", "slime", _ABS),
        Source("mismatch_kl/all/mean", "prime-rl", "KL between trainer and inference engine"),
        Source("train/vllm_kl", "OpenRLHF", "KL between trainer and vLLM"),
        Source("policy/rollout_train_logprobs_abs_diff_mean", "SkyRL", _ABS),
        Source("*/behave_approx_kl", "AReaL", "mean(trainer log-prob − rollout log-prob), negated here", -1),
    ),
    "step_time": (
        Source("timing_s/step", "verl", _SECONDS),
        Source("step_time", "TRL", _SECONDS),
        Source("perf/step_time", "slime", _SECONDS),
        Source("time/step", "prime-rl", _SECONDS),
        Source("train/timing/step_total", "OpenRLHF", _SECONDS),
        Source("timing/step", "SkyRL", _SECONDS),
    ),
    "response_length": (
        Source("ctx_response_length/mean", "Rollscope", _LENGTH),
        Source("response_length/mean", "verl", _LENGTH),
        Source("completions/mean_length", "TRL", _LENGTH),
    ),
}


def roles(names: Iterable[str]) -> dict[Role, Source]:
    """For each role, the first source that the run has, under the run's own name for it."""
    present = set(names)
    found = {}
    for role, sources in SOURCES.items():
        for source in sources:
            wild = "*" in source.metric
            matches = (
                [n for n in present if fnmatchcase(n, source.metric)] if wild else present & {source.metric}
            )
            if matches:
                found[role] = replace(source, metric=min(matches, key=lambda name: (len(name), name)))
                break
    return found
