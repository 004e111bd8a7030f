"""A real, tiny training run: asynchronous GRPO on a NumPy policy, reported through the public SDK.

Only the clock, the prices and the hardware faults are simulated. Every reward, lag, KL and score is
what the policy, the workers and the graders really produce.
"""
