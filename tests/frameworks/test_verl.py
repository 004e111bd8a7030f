"""verl's own Tracking, batches and metric functions. Nothing here imports the hook: verl's plugin does."""

import gc
import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from transfer_queue import KVBatchMeta
from verl import DataProto
from verl.trainer.ppo import ray_trainer
from verl.trainer.ppo.rollout_corr_helper import apply_bypass_mode, compute_offpolicy_metrics
from verl.trainer.ppo.v1 import trainer_base
from verl.utils.tensordict_utils import list_of_dict_to_tensordict
from verl.utils.tracking import Tracking

from tests.support.processes import cli

MISMATCH = "train_infer_diff/new_infer/"
LENGTHS = [5, 3, 4, 2]
SCORES = [1.0, 0.0, 1.0, 1.0]


def tracking(*loggers, bypass=False):
    config = {
        "algorithm": {"rollout_correction": {"bypass_mode": bypass}},
        "actor_rollout_ref": {"actor": {"optim": {"total_training_steps": 3}}},
    }
    return Tracking("project", "experiment", list(loggers or ["rollscope"]), config)


def data_proto(seed):
    torch.manual_seed(seed)
    mask = (torch.arange(5) < torch.tensor(LENGTHS)[:, None]).long()
    scores = torch.zeros(4, 5)
    scores[range(4), [length - 1 for length in LENGTHS]] = torch.tensor(SCORES)
    sampled = -torch.rand(4, 5)
    tensors = {
        "prompts": torch.ones(4, 2, dtype=torch.long),
        "responses": mask,
        "attention_mask": torch.cat([torch.ones(4, 2, dtype=torch.long), mask], dim=1),
        "response_mask": mask,
        "token_level_scores": scores,
        "token_level_rewards": scores - 0.01 * mask,
        "advantages": scores,
        "returns": scores,
        "rollout_log_probs": sampled,
        "old_log_probs": sampled + 0.1 * torch.randn(4, 5),
    }
    others = {"uid": ["p", "p", "q", "q"], "data_source": ["math", "math", "code", "code"], "acc": SCORES}
    return DataProto.from_dict(tensors, {name: np.array(v, dtype=object) for name, v in others.items()})


def train(logger, step, batch):
    """As `RayPPOTrainer.fit` ends a step."""
    metrics = ray_trainer.compute_data_metrics(batch=batch, use_critic=False)
    logger.log(data=metrics, step=step)
    return metrics


def assert_equals_verls(api, run, step, batch, metrics):
    served = {name: values.get(step) for name, values in api.everything(run).items()}
    theirs = compute_offpolicy_metrics(
        *(batch.batch[k] for k in ("old_log_probs", "rollout_log_probs", "response_mask"))
    )
    expected = {MISMATCH + name: theirs[name] for name in ("kl", "k3_kl", "chi2_token")} | {
        "dynsam/rewards/mean": metrics["critic/score/mean"],
        "critic/rewards/mean": metrics["critic/rewards/mean"],
        "ctx_response_length/mean": metrics["response_length/mean"],
        "ctx_prompt_length/mean": metrics["prompt_length/mean"],
        "dynsam/zero_variance": 0.5,
        "dynsam/avg@n": 0.75,
    }
    assert {name: served[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert api.values(run, "dynsam/rewards/mean", dataset="math")[step] == 0.5


def test_steps_rollouts_kl_evaluations_and_a_resume(server, run, warnings):
    api, logger = server.api, tracking()
    for step in (1, 2):
        train(logger, step, data_proto(step))
    del logger  # As when `fit` raises.
    gc.collect()
    assert api.get(f"/runs/{run}")["state"] == "running"

    logger = tracking("console", "rollscope")
    logger.log(data={"val-core/math/acc/mean@1": np.float64(0.25)}, step=1)
    metrics = train(logger, 2, batch := data_proto(9))
    train(logger, 3, data_proto(3))
    del logger
    gc.collect()
    assert [api.get(f"/runs/{run}")[key] for key in ("state", "step", "restarts")] == ["ended", 3, 1]
    assert_equals_verls(api, run, 2, batch, metrics)
    assert api.values(run, "funnel/generated/rollouts") == {1: 4, 2: 4, 3: 4}
    assert api.values(run, "partial/avg_staleness") == {1: 0, 2: 0, 3: 0}
    assert [(e["step"], e["score"]) for e in api.get(f"/runs/{run}/evals")["evals"]] == [(1, 0.25)]
    assert warnings() == []


@pytest.mark.parametrize("in_config", [True, False])
def test_bypass_mode_gives_no_kl(server, run, in_config):
    logger, batch = tracking(bypass=in_config), data_proto(0)
    apply_bypass_mode(batch, {"bypass_mode": True}, OmegaConf.create({}))
    train(logger, 1, batch)
    logger.finish()
    served = server.api.everything(run)
    assert served["funnel/trained/tokens"] == {1: sum(LENGTHS)}
    assert [name for name in served if "train_infer_diff" in name] == []


def test_the_v1_trainers_queue(server, run, monkeypatch, warnings):
    """Its real `_compute_metrics`, over a dict in place of the queue's Ray actors."""
    batch, stored = data_proto(0), {}
    for row, length in enumerate(LENGTHS):
        fields = {
            name: tensor[row, :length] for name, tensor in batch.batch.items() if name != "attention_mask"
        }
        stored[f"{'ppqq'[row]}_{row % 2}_0"] = fields | {
            "prompts": torch.ones(1 + 2 * (row % 2), dtype=torch.long),
            "rm_scores": fields["token_level_scores"],
            "num_turns": 2,
            "data_source": batch.non_tensor_batch["data_source"][row],
            "extra_fields": {"reward_extra_info": {"acc": SCORES[row]}},
        }
    stored["pad_0_0"] = stored["p_0_0"]

    def fetch(keys, partition_id, select_fields):
        return list_of_dict_to_tensordict(
            [{n: v for n, v in stored[key].items() if n in select_fields} for key in keys]
        )

    def step(number, firsts, lasts):
        tags = [
            {
                "prompt_len": len(row["prompts"]),
                "response_len": len(row["responses"]),
                "is_padding": "pad" in key,
            }
            | {"min_global_steps": first, "max_global_steps": last}
            for (key, row), first, last in zip(stored.items(), firsts, lasts, strict=True)
        ]
        meta, metrics = KVBatchMeta(list(stored), tags, "train"), {}
        trainer_base.PPOTrainer._compute_metrics(
            trainer, meta, metrics, {"step": 1.0}, global_steps=number, epoch=0
        )
        logger.log(data=metrics, step=number)
        return metrics

    monkeypatch.setattr(trainer_base.tq, "kv_batch_get", fetch)
    trainer = SimpleNamespace(
        config=OmegaConf.create({"actor_rollout_ref": {"rollout": {}, "model": {}}}),
        use_critic=False,
        _rollout_moe_lb_metrics_accumulator=None,
        _get_n_gpus_for_throughput=lambda: 1,
    )
    logger = tracking()
    metrics = step(5, [4, 4, 2, 1, 0], [4, 4, 2, 1, 0])
    assert warnings() == []
    step(6, [4, 4, 2, 1, 0], [5, 4, 2, 1, 0])
    logger.finish(exit_code=0)
    assert_equals_verls(server.api, run, 5, batch, metrics)
    theirs = metrics["training/off_policy/trajectory_staleness/mean"]
    assert server.api.values(run, "partial/newest_staleness") == {5: theirs} == {5: 1.25}
    assert (server.api.get(f"/runs/{run}")["state"], len(warnings())) == ("ended", 1)


def test_another_batch_layout_leaves_step_metrics(server, run, warnings):
    logger = tracking()
    for step in (1, 2):
        batch = data_proto(step)
        del batch.non_tensor_batch["uid"]
        train(logger, step, batch)
    logger.finish()
    assert server.api.values(run, "critic/score/mean") == {1: 0.75, 2: 0.75}
    assert (server.api.values(run, "dynsam/rewards/mean"), len(warnings())) == ({}, 1)


def test_what_verls_own_writers_leave_imports(server, run, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("VERL_FILE_LOGGER_PATH", str(tmp_path / "file.jsonl"))
    monkeypatch.setenv("TENSORBOARD_DIR", str(tmp_path / "board"))
    logger = tracking("console", "file", "tensorboard")
    metrics = {
        **ray_trainer.compute_data_metrics(data_proto(0), False),
        "val-core/a/acc/mean@1": np.float64(0.1),
    }
    logger.log(data={**metrics, "actor/pg_loss": float("nan")}, step=7)
    logger.finish()
    assert run not in json.dumps(server.api.get("/runs"))  # The plugin is idle unless it is named.
    (tmp_path / "console").write_text(capsys.readouterr().out)
    for name in ("console", "file.jsonl", "board"):
        cli("import", tmp_path / name, "--run", f"{run}-{name}")
        served = {metric: values[7] for metric, values in server.api.everything(f"{run}-{name}").items()}
        served.pop("timing_s/wall", None)
        assert (served.pop("actor/pg_loss"), served) == ("NaN", pytest.approx(metrics)), name
    write = ray_trainer.RayPPOTrainer._write_generations
    write(list("ppqq"), list("abcd"), [None] * 4, SCORES, {"acc": SCORES}, str(tmp_path / "dumps"), 7)
    cli("import", tmp_path / "dumps")
    assert server.api.values(run, "dynsam/avg@n") == {7: 0.75}
