"""GRPO on a ten-armed bandit, watched live. Start `rollscope serve`, then: python examples/plain_loop.py"""

import numpy as np

import rollscope

rng = np.random.default_rng(0)
logits = np.zeros((8, 10))  # The policy: eight prompts, each with ten answers. Prompt p wants answer p.
sampler = logits.copy()  # The inference engine's copy, which is refreshed every fourth step.
version = 0


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


with rollscope.init("plain-loop") as run:
    run.rate(usd_per_hour=2.50)
    for step in range(1, 41):
        sampled, current = log_softmax(sampler), log_softmax(logits)
        prompts = np.repeat(np.arange(8), 16)
        answers = np.array([rng.choice(10, p=np.exp(sampled[p])) for p in prompts])
        rewards = (answers == prompts).astype(float)
        for prompt, reward in zip(prompts, rewards, strict=True):
            run.rollout(step, group=prompt, reward=reward, passed=reward == 1)
        tokens = (prompts[:, None], answers[:, None])  # Each rollout is one token long.
        run.trained(step, version, rollout_logprobs=sampled[tokens], trainer_logprobs=current[tokens])
        np.add.at(logits, (prompts, answers), 0.05 * (rewards - rewards.reshape(8, 16).mean(1)[prompts]))
        run.step(step, {"actor/entropy": -(np.exp(current) * current).sum(-1).mean()})
        if step % 4 == 0:
            sampler, version = logits.copy(), step
