-- What each column of the analysts' views means. DESCRIBE shows these.

ALTER TABLE metrics
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `metric` 'Its name',
    COMMENT COLUMN `step` 'The step',
    COMMENT COLUMN `time` 'Unix time of the last event behind it',
    COMMENT COLUMN `value` 'Can be NaN or infinite',
    COMMENT COLUMN `source` 'computed or logged';

ALTER TABLE metrics_all
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `metric` 'Its name',
    COMMENT COLUMN `step` 'The step',
    COMMENT COLUMN `time` 'Unix time of the last event behind it',
    COMMENT COLUMN `value` 'Can be NaN or infinite',
    COMMENT COLUMN `source` 'computed or logged',
    COMMENT COLUMN `superseded` 'A restart threw it away',
    COMMENT COLUMN `attempt` 'The attempt under way at its time, from 1';

ALTER TABLE rollouts
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `step` 'The step that it was sampled for',
    COMMENT COLUMN `time` 'Unix time, in seconds',
    COMMENT COLUMN `cluster` 'Where it was generated',
    COMMENT COLUMN `worker` 'What generated it',
    COMMENT COLUMN `dataset` 'The dataset',
    COMMENT COLUMN `group` 'The prompt',
    COMMENT COLUMN `id` 'Links a generated rollout to the trained one',
    COMMENT COLUMN `harness` 'The agent scaffold or environment',
    COMMENT COLUMN `reward` 'Its reward',
    COMMENT COLUMN `passed` 'Null if not judged',
    COMMENT COLUMN `error` 'An infrastructure failure, not a wrong answer',
    COMMENT COLUMN `prompt_tokens` 'Tokens in the prompt',
    COMMENT COLUMN `response_tokens` 'Tokens in the response',
    COMMENT COLUMN `turns` 'Turns taken',
    COMMENT COLUMN `seconds` 'How long it took',
    COMMENT COLUMN `text` 'Null if not sent, or expired';

ALTER TABLE rollouts_all
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `step` 'The step that it was sampled for',
    COMMENT COLUMN `time` 'Unix time, in seconds',
    COMMENT COLUMN `cluster` 'Where it was generated',
    COMMENT COLUMN `worker` 'What generated it',
    COMMENT COLUMN `dataset` 'The dataset',
    COMMENT COLUMN `group` 'The prompt',
    COMMENT COLUMN `id` 'Links a generated rollout to the trained one',
    COMMENT COLUMN `harness` 'The agent scaffold or environment',
    COMMENT COLUMN `reward` 'Its reward',
    COMMENT COLUMN `passed` 'Null if not judged',
    COMMENT COLUMN `error` 'An infrastructure failure, not a wrong answer',
    COMMENT COLUMN `prompt_tokens` 'Tokens in the prompt',
    COMMENT COLUMN `response_tokens` 'Tokens in the response',
    COMMENT COLUMN `turns` 'Turns taken',
    COMMENT COLUMN `seconds` 'How long it took',
    COMMENT COLUMN `text` 'Null if not sent, or expired',
    COMMENT COLUMN `superseded` 'A restart threw it away',
    COMMENT COLUMN `attempt` 'The attempt under way at its time, from 1';

ALTER TABLE trained
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `step` 'The step that trained on it',
    COMMENT COLUMN `time` 'Unix time, in seconds',
    COMMENT COLUMN `cluster` 'Where it was generated',
    COMMENT COLUMN `worker` 'What generated it',
    COMMENT COLUMN `dataset` 'The dataset',
    COMMENT COLUMN `id` 'Links a generated rollout to the trained one',
    COMMENT COLUMN `reward` 'The whole rollout''s reward, repeated in each span',
    COMMENT COLUMN `span` 'Which part of the rollout; 0 picks each rollout once',
    COMMENT COLUMN `version` 'The weights that generated these tokens',
    COMMENT COLUMN `lag` 'The trainer''s version minus that',
    COMMENT COLUMN `tokens` 'Tokens with mask 1',
    COMMENT COLUMN `compared_tokens` 'Those with two finite log-probs: divide the sums by this',
    COMMENT COLUMN `kl_sum` 'Sum of -d, for d = trainer log-prob - rollout log-prob',
    COMMENT COLUMN `k3_kl_sum` 'Sum of exp(d) - d - 1',
    COMMENT COLUMN `chi2_sum` 'Sum of exp(2d) - 1',
    COMMENT COLUMN `diff_abs_sum` 'Sum of abs(d)',
    COMMENT COLUMN `diff_abs_max` 'The largest abs(d)';

ALTER TABLE trained_all
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `step` 'The step that trained on it',
    COMMENT COLUMN `time` 'Unix time, in seconds',
    COMMENT COLUMN `cluster` 'Where it was generated',
    COMMENT COLUMN `worker` 'What generated it',
    COMMENT COLUMN `dataset` 'The dataset',
    COMMENT COLUMN `id` 'Links a generated rollout to the trained one',
    COMMENT COLUMN `reward` 'The whole rollout''s reward, repeated in each span',
    COMMENT COLUMN `span` 'Which part of the rollout; 0 picks each rollout once',
    COMMENT COLUMN `version` 'The weights that generated these tokens',
    COMMENT COLUMN `lag` 'The trainer''s version minus that',
    COMMENT COLUMN `tokens` 'Tokens with mask 1',
    COMMENT COLUMN `compared_tokens` 'Those with two finite log-probs: divide the sums by this',
    COMMENT COLUMN `kl_sum` 'Sum of -d, for d = trainer log-prob - rollout log-prob',
    COMMENT COLUMN `k3_kl_sum` 'Sum of exp(d) - d - 1',
    COMMENT COLUMN `chi2_sum` 'Sum of exp(2d) - 1',
    COMMENT COLUMN `diff_abs_sum` 'Sum of abs(d)',
    COMMENT COLUMN `diff_abs_max` 'The largest abs(d)',
    COMMENT COLUMN `superseded` 'A restart threw it away',
    COMMENT COLUMN `attempt` 'The attempt under way at its time, from 1';

ALTER TABLE evals
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `benchmark` 'Its name',
    COMMENT COLUMN `step` 'The checkpoint',
    COMMENT COLUMN `time` 'Unix time, in seconds',
    COMMENT COLUMN `score` 'The latest for this benchmark and step',
    COMMENT COLUMN `problems` 'How many problems the score is over',
    COMMENT COLUMN `note` 'How it was scored';

ALTER TABLE evals_all
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `benchmark` 'Its name',
    COMMENT COLUMN `step` 'The checkpoint',
    COMMENT COLUMN `time` 'Unix time, in seconds',
    COMMENT COLUMN `score` 'The latest for this benchmark and step',
    COMMENT COLUMN `problems` 'How many problems the score is over',
    COMMENT COLUMN `note` 'How it was scored',
    COMMENT COLUMN `superseded` 'A restart threw it away',
    COMMENT COLUMN `attempt` 'The attempt under way at its time, from 1';

ALTER TABLE restarts
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `attempt` 'The attempt that it began; the first restart begins attempt 2',
    COMMENT COLUMN `time` 'Unix time, in seconds',
    COMMENT COLUMN `resume_step` 'Null if the attempt named none and finished no step',
    COMMENT COLUMN `reason` 'Null if none was given',
    COMMENT COLUMN `lost_seconds` 'Since the last kept step or the previous start',
    COMMENT COLUMN `lost_usd` 'What the rates cost over that time';

ALTER TABLE costs
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `cluster` 'Whose cost it is',
    COMMENT COLUMN `kind` 'rate or spend',
    COMMENT COLUMN `name` 'A rate''s pool, or a spend''s category',
    COMMENT COLUMN `start_time` 'Unix time, in seconds',
    COMMENT COLUMN `end_time` 'Now, while the price holds and the run is live',
    COMMENT COLUMN `usd_per_hour` 'Null for a spend',
    COMMENT COLUMN `gpus` 'GPUs in the pool',
    COMMENT COLUMN `usd` 'What it has cost';

ALTER TABLE datasets
    COMMENT COLUMN `run` 'The run',
    COMMENT COLUMN `name` 'The dataset',
    COMMENT COLUMN `time` 'Unix time, in seconds',
    COMMENT COLUMN `action` 'describe, add, remove or reweight',
    COMMENT COLUMN `description` 'What it is',
    COMMENT COLUMN `reason` 'Why it changed',
    COMMENT COLUMN `weight` 'Its weight from then on';

ALTER TABLE dead_letters
    COMMENT COLUMN `key` 'A hash of the payload',
    COMMENT COLUMN `received` 'Unix time, in seconds',
    COMMENT COLUMN `run` 'Null if the batch was too broken to tell',
    COMMENT COLUMN `reason` 'Why it was rejected',
    COMMENT COLUMN `payload` 'A batch holding what was rejected';
