"""Which of a framework's own metrics plays which role on the dashboard and in the findings.

Original names are always kept; this only points at them. Left out as false friends: TRL's `kl`, which is
against the reference model in one trainer and the rollout policy in the other; OpenRLHF's
`logprobs_diff`, against the reference model; verl's `rollout_probs_diff_*`, which compares probabilities;
and every `ppo_kl`, which compares the trainer with itself.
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


def _trl(metric: str, definition: str) -> tuple[Source, Source]:
    """TRL's names get a prefix in TensorBoard and W&B."""
    return Source(metric, "TRL", definition), Source(f"train/{metric}", "TRL", definition)


def _openrlhf(metric: str, definition: str) -> tuple[Source, Source]:
    """So do OpenRLHF's."""
    return Source(metric, "OpenRLHF", definition), Source(f"train/{metric}", "OpenRLHF", definition)


SOURCES: dict[Role, tuple[Source, ...]] = {
    "reward": (
        Source("critic/score/mean", "verl", "mean score of trained rollouts, before any KL penalty"),
        Source("critic/rewards/mean", "Rollscope", "mean reward of trained rollouts"),
        Source("dynsam/rewards/mean", "Rollscope", "mean reward of generated rollouts"),
        *_openrlhf("rollout/reward_mean", "mean reward of the step's rollouts"),
        *_trl("reward", "mean weighted sum of the reward functions"),
        Source("rollout/raw_reward", "slime", "mean reward before normalisation"),
        Source("reward/avg_raw_reward", "SkyRL", "mean reward before normalisation"),
        Source("*actor/task_reward/avg", "AReaL", "mean task reward"),
        Source("reward/all/mean", "prime-rl", "mean reward over all environments"),
        Source("reward/mean", "prime-rl", "mean reward"),
        Source("train/agg/all/*reward/mean", "prime-rl", "mean reward over all environments"),
    ),
    "entropy": (
        Source("actor/entropy", "verl", _ENTROPY),
        Source("actor/entropy_loss", "verl", _ENTROPY),
        *_trl("entropy", _ENTROPY),
        Source("train/entropy_loss", "slime, OpenRLHF", _ENTROPY),
        Source("entropy_loss", "OpenRLHF", _ENTROPY),
        Source("entropy/all/mean", "prime-rl", _ENTROPY),
        Source("entropy/mean", "prime-rl", _ENTROPY),
        Source("policy/policy_entropy", "SkyRL", _ENTROPY),
        Source("*actor*/entropy/avg", "AReaL", _ENTROPY),
    ),
    "policy_loss": (
        Source("actor/pg_loss", "verl", _LOSS),
        Source("train/pg_loss", "slime", _LOSS),
        *_openrlhf("policy_loss", _LOSS),
        Source("policy/policy_loss", "SkyRL", _LOSS),
        *_trl("loss", "the training loss, with any KL penalty"),
    ),
    "grad_norm": (
        Source("actor/grad_norm", "verl", _NORM),
        Source("grad_norm", "TRL", _NORM),
        Source("train/grad_norm", "TRL, slime", _NORM),
        Source("optim/grad_norm", "prime-rl", _NORM),
        *_openrlhf("actor_grad_norm", _NORM),
        Source("policy/grad_norm", "SkyRL", _NORM),
        Source("*actor*/grad_norm", "AReaL", _NORM),
    ),
    "staleness": (
        # verl's own come first here and below: ours leave out its steps with partial rollouts.
        Source("training/off_policy/trajectory_staleness/mean", "verl", "mean of each rollout's newest lag"),
        Source("partial/avg_staleness", "Rollscope", "mean lag over tokens"),
        *_trl("sample/staleness_mean", "mean lag over rollouts"),
        Source("off_policy/mean", "prime-rl", "mean of each rollout's oldest lag"),
        Source("async/staleness_mean", "SkyRL", "mean lag over groups"),
        Source("*/sample_staleness_theta_avg", "AReaL", "mean lag over tokens"),
    ),
    "mismatch": (
        Source("rollout_corr/kl", "verl", _KL),
        Source(MISMATCH + "kl", "Rollscope", _KL),
        Source("actor/rollout_corr/kl", "verl", _KL + ", against the policy as it is being updated"),
        *_trl("sampling/sampling_logp_difference/mean", _ABS),
        Source("train/train_rollout_logprob_abs_diff", "slime", _ABS),
        Source("mismatch_kl/all/mean", "prime-rl", "KL between trainer and inference engine"),
        Source("mismatch_kl/mean", "prime-rl", "KL between trainer and inference engine"),
        *_openrlhf("vllm_kl", _KL),
        Source("policy/rollout_train_logprobs_abs_diff_mean", "SkyRL", _ABS),
        Source(
            "*/behave_approx_kl/avg", "AReaL", "mean(trainer log-prob − rollout log-prob), negated here", -1
        ),
    ),
    "step_time": (
        Source("timing_s/step", "verl", _SECONDS),
        *_trl("step_time", _SECONDS + ", without the optimiser's update"),
        Source("perf/step_time", "slime", _SECONDS),
        Source("time/step", "prime-rl", _SECONDS),
        *_openrlhf("timing/step_total", _SECONDS),
        Source("timing/step", "SkyRL", _SECONDS),
    ),
    "response_length": (
        Source("ctx_response_length/mean", "Rollscope", _LENGTH),
        Source("response_length/mean", "verl", _LENGTH),
        *_trl("completions/mean_length", _LENGTH),
        *_trl("completion_length", _LENGTH),
        Source("rollout/response_len/mean", "slime", _LENGTH),
        Source("rollout/response_lengths", "slime", _LENGTH),
        *_openrlhf("rollout/response_length_mean", _LENGTH),
        Source("decode_len/all/mean", "prime-rl", _LENGTH),
        Source("generate/avg_num_tokens", "SkyRL", _LENGTH),
    ),
}


def roles(names: Iterable[str]) -> dict[Role, Source]:
    """For each role, the first source that the run has, under the run's own name for it, in any case."""
    spelled = {name.lower(): name for name in sorted(names)}
    found = {}
    for role, sources in SOURCES.items():
        for source in sources:
            if "*" in source.metric:
                matches = [name for name in spelled if fnmatchcase(name, source.metric)]
            else:
                matches = [source.metric] if source.metric in spelled else []
            if matches:
                found[role] = replace(source, metric=spelled[min(matches, key=lambda n: (len(n), n))])
                break
    return found
