"""Findings through the API and the command line."""

import time

import pytest

from tests.support.processes import cli


def found(api, run, kind, **query):
    return [
        finding
        for finding in api.get(f"/runs/{run}/findings", **query)["findings"]
        if finding["kind"] == kind
    ]


def test_the_mimo_run_is_read_as_an_expert_reads_it(demo, mimo):
    findings = demo.api.get(f"/runs/{mimo}/findings")["findings"]
    assert [(f["kind"], f["step"]) for f in findings if f["severity"] != "info"] == [
        ("infra_error_spike", 17)
    ]
    assert [f["step"] for f in found(demo.api, mimo, "after_restart")] == [3, 16, 25, 28]
    rise = found(demo.api, mimo, "kl_from_staleness")[0]["evidence"]
    assert rise["ratio"] > 3 and rise["share"] > 0.9
    [cost] = found(demo.api, mimo, "restart_cost")
    assert "$140,874.34" in cost["text"] and cost["evidence"]["without_reason"] == [1, 3, 4, 5]
    assert found(demo.api, mimo, "infra_error_spike", as_of=1789629000) == []
    assert "infra_error_spike at step 17" in cli("check", mimo, "--url", demo.url).stdout


def test_each_incident_in_the_demo_is_found_and_the_harmful_dataset_named(demo):
    [spike] = found(demo.api, "demo", "infra_error_spike")
    assert (spike["step"], spike["evidence"]["dataset"], spike["evidence"]["cluster"]) == (
        17,
        "agent/cipher",
        "west",
    )
    assert {
        cluster for f in found(demo.api, "demo", "bad_worker") for cluster in f["evidence"]["clusters"]
    } == {"west"}
    assert [
        f["step"] for kind in ("restart_cost", "after_restart") for f in found(demo.api, "demo", kind)
    ] == [28, 29]
    [drop] = found(demo.api, "demo", "benchmark_drop")
    assert (drop["subject"], drop["evidence"]["suspects"]) == ("ProductBench", ["math/scraped"])
    assert found(demo.api, "demo", "engine_mismatch") == []


def test_check_fails_on_a_critical_finding(server, run):
    server.api.post(run, {"type": "step", "time": 1, "step": 1, "metrics": {"grad_norm": "NaN"}})
    done = cli("check", run, "--url", server.url, check=False)
    assert (done.returncode, done.stdout.split()[:2]) == (3, ["critical", "non_finite"])


def test_a_cluster_that_stops_is_found_from_its_events(api, run):
    now = time.time()
    for cluster, minutes in (("east", 60), ("west", 20)):
        rollouts = [
            {"type": "rollout", "time": now - 3600 + 60 * m, "step": 1, "group": "p"} for m in range(minutes)
        ]
        api.post(run, *rollouts, cluster=cluster)
    assert [finding["subject"] for finding in found(api, run, "stall")] == ["west"]
    assert found(api, run, "stall", as_of=now - 2000) == []


def test_a_score_has_an_error_bar_where_its_problems_are_known(api, run):
    scores = [("percent", 50, 100), ("fraction", 0.5, 400), ("unknown", 50, None), ("elo", 1500, 100)]
    api.post(
        run,
        *(
            {"type": "eval", "time": 1, "step": 1, "benchmark": b, "score": s, "problems": n}
            for b, s, n in scores
        ),
    )
    errors = {score["benchmark"]: score["stderr"] for score in api.get(f"/runs/{run}/evals")["evals"]}
    assert errors == {
        "percent": pytest.approx(5),
        "fraction": pytest.approx(0.025),
        "unknown": None,
        "elo": None,
    }


def test_every_computed_metric_is_in_the_glossary(demo):
    entries = demo.api.get("/glossary")["metrics"]
    assert all(all(entry.values()) and all(entry["guidance"].values()) for entry in entries)
    for metric in demo.api.get("/runs/demo/metrics")["metrics"]:
        assert metric["unit"] and metric["formula"] and metric["description"] and metric["topic"], metric[
            "name"
        ]
