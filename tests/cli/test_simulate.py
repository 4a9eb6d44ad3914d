import json
from pathlib import Path

import pytest

from tests.support.cli import jobtide
from tests.support.manifests import redis_trigger, scaled_job

EXAMPLES = Path(__file__).parents[2] / "examples"
TWO_WAVES = ("--burst", 10, "--waves", 2, "--every", "15s", "--pending", 3, "--boot", "4s")
PROMETHEUS = {
    "type": "prometheus",
    "metadata": {"serverAddress": "http://prometheus:9090", "query": "q", "threshold": "2"},
}
CRON = {"type": "cron", "metadata": {}}


def simulate(*options, manifests=None):
    text = "\n---\n".join(map(json.dumps, manifests or [scaled_job(pollingInterval=1)]))
    return jobtide("simulate", "-", *options, stdin=text)


def result(*options, **rest):
    ran = simulate("--json", *options, **rest)
    assert ran.exit_code == 0, ran.stderr
    found = json.loads(ran.stdout)
    return found | {outcome["strategy"]: outcome for outcome in found["strategies"]}


def test_the_table_compares_five_strategies():
    ran = simulate(*TWO_WAVES)
    rows = {words[0]: words[1:] for words in map(str.split, ran.stdout.splitlines()) if words}
    assert ran.stdout.startswith("work: 20 messages in 15 s\n")
    assert rows["exact*"] == ["20", "1.00", "7.1s", "7.1s", "7.1s", "0", "80s", "20"]
    assert (rows["default"][5], rows["accurate"][0]) == ("10", "40")
    assert {"eager", "custom"} <= rows.keys()
    assert "reached maxReplicaCount" not in ran.stdout


def test_json_has_the_same_figures():
    found = result(*TWO_WAVES)
    assert (found["scaledJob"], found["messages"]) == ("work", 20)
    assert found["workers"]["bootSeconds"] == [4, 4]
    assert found["exact"] == {
        "strategy": "exact",
        "jobs": 20,
        "jobsPerMessage": 1,
        "waitP50Seconds": 7.1,
        "waitP95Seconds": 7.1,
        "waitMaxSeconds": 7.1,
        "stranded": 0,
        "unfinished": 0,
        "idlePodSeconds": 80,
        "peakJobs": 20,
        "reachedMaximum": False,
    }


def test_the_seed_decides_the_run():
    first, again, other = (result("--rate", 1, "--duration", 10, "--seed", n) for n in (1, 1, 2))
    assert first == again
    assert first["strategies"] != other["strategies"]


def test_the_interval_and_the_maximum_can_be_tried_with_no_edit():
    found = result("--burst", 5, "--pending", 0, "--boot", 0, "--poll", 20, "--max", 3)
    assert (found["default"]["waitP50Seconds"], found["default"]["peakJobs"]) == (10.1, 3)


def test_arrivals_come_from_a_file(tmp_path):
    (tmp_path / "a.csv").write_text("time\n0\n3\n9\n")
    assert result("--arrivals", tmp_path / "a.csv")["exact"]["jobs"] == 3


@pytest.mark.parametrize("worker", ["pop", "keep"])
def test_a_run_in_which_every_worker_fails_ends_and_says_so(worker):
    ran = simulate("--burst", 2, "--failure-rate", 1, "--worker", worker)
    assert "messages lost or never done: exact 2, default 2" in ran.stdout


def test_waiting_for_a_full_scaled_job_or_for_a_loops_turn_is_not_stranding():
    full = result("--burst", 6, manifests=[scaled_job(maxReplicaCount=2)])["exact"]
    assert (full["stranded"], full["peakJobs"], full["reachedMaximum"]) == (0, 2, True)
    loop = result("--burst", 8, "--target", 4, "--loop", "--work", 10)["exact"]
    assert (loop["jobs"], loop["stranded"]) == (2, 0)
    assert result("--burst", 8, "--target", 4, "--batch", 1)["exact"]["stranded"] == 6


@pytest.mark.parametrize(
    ("trigger", "options", "expected"),
    [
        (redis_trigger(listLength=None), (), ("tracked", 5, 0)),
        (redis_trigger(includesHeld="true", staleness="1m"), (), ("total", 1, 60)),
        (PROMETHEUS, ("--evidence", "split", "--lag", "30s"), ("split", 2, 30)),
        (
            {
                "type": "redis-streams",
                "metadata": {
                    "address": "redis:6379",
                    "stream": "s",
                    "consumerGroup": "g",
                    "lagCount": "3",
                },
            },
            (),
            ("counter", 3, 0),
        ),
        (
            {"type": "azure-queue", "metadata": {"queueName": "q", "connectionFromEnv": "C"}},
            (),
            ("total", 5, 0),
        ),
    ],
)
def test_the_trigger_decides_what_the_planner_sees(trigger, options, expected):
    seen = result("--burst", 1, *options, manifests=[scaled_job(trigger)])["trigger"]
    assert (seen["evidence"], seen["target"], seen["lagSeconds"]) == expected


@pytest.mark.parametrize("name", ["redis-list", "aws-sqs", "keda-rabbitmq", "prometheus"])
def test_the_examples_run_with_no_more_than_a_duration(name):
    ran = jobtide("simulate", EXAMPLES / f"{name}.yaml", "--duration", "1m", "--json")
    exact = json.loads(ran.stdout)["strategies"][0]
    assert (exact["unfinished"], exact["reachedMaximum"]) == (0, False)


def test_a_name_and_a_trigger_choose_among_several():
    manifests = [scaled_job(), scaled_job(CRON, redis_trigger(listLength="2"), name="b")]
    found = result("--burst", 4, "--name", "b", "--trigger", "redis", manifests=manifests)
    assert (found["scaledJob"], found["exact"]["jobs"]) == ("b", 2)


def test_a_chart_has_a_panel_for_each_strategy(tmp_path):
    assert simulate("--burst", 2, "--chart", tmp_path / "c.svg").exit_code == 0
    drawn = (tmp_path / "c.svg").read_text()
    assert drawn.count('<g id="axes_') == 5
    assert "work: 2 messages at once" in drawn


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--burst 1 --rate 1", "give only one of"),
        ("--waves 2", "add --burst"),
        ("--rate nan", "--rate: got nan"),
        ("--rate 0", "--rate: got 0"),
        ("--target 0", "--target: got 0"),
        ("--failure-rate 5", "use a share from 0 to 1"),
        ("--boot soon", '--boot: got "soon"'),
        ("--boot=-3", '--boot: got "-3"'),
        ("--work 5s-3s", "put the shorter time first"),
        ("--work 25h", "above the limit of 24h"),
        ("--rate 1000 --duration 24h", "limit of 200,000 messages"),
        ("--burst 1000000000000", "limit of 200,000 messages"),
        ("--duration 0", "no message arrives"),
        ("--arrivals missing.csv", "missing.csv: No such file"),
        ("--chart c.txt", "must end in one of .png"),
        ("--chart missing/c.png", "there is no folder missing"),
        ("--name other", "choose one ScaledJob with --name: work"),
        ("--trigger kafka", "use one of s0-redis"),
    ],
)
def test_a_bad_option_is_named_with_its_fix(options, message):
    ran = simulate(*options.split())
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert message in ran.stderr


@pytest.mark.parametrize(
    ("manifests", "message"),
    [
        ([{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}], "holds no ScaledJob"),
        ([scaled_job(), scaled_job(name="b")], "--name: work, b"),
        ([scaled_job(maxReplicaCount="ten")], "spec.maxReplicaCount"),
        ([scaled_job(redis_trigger(listLength="ten"))], "spec.triggers[0].metadata.listLength"),
        ([scaled_job(PROMETHEUS)], "includesHeld"),
        ([scaled_job(CRON)], "cron counts no messages"),
        ([scaled_job({"type": "reddis", "metadata": {}})], "spec.triggers[0].type"),
        ([scaled_job(jobTargetRef={"completions": 5000})], "above the limit of 1,000"),
        ([scaled_job(jobTargetRef={"parallelism": "two"})], "parallelism"),
    ],
)
def test_a_bad_manifest_is_named_with_its_fix(manifests, message):
    ran = simulate(manifests=manifests)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert message in ran.stderr


@pytest.mark.parametrize(("written", "duplicates"), [({}, False), ({"scaleOnInFlight": "1"}, True)])
def test_azure_pipelines_counts_as_it_would_under_each_strategy(written, duplicates):
    pool = {"organizationURL": "https://dev.azure.com/org", "poolID": "1"}
    trigger = {"type": "azure-pipelines", "metadata": pool | written}
    workload = ("--burst", 1, "--waves", 2, "--every", "25s", "--boot", "1s", "--work", "60s")
    found = result(*workload, manifests=[scaled_job(trigger, pollingInterval=10)])
    assert (found["default"]["jobs"], found["default"]["stranded"]) == (2, 0)
    assert (found["accurate"]["jobs"] > 2) is duplicates
