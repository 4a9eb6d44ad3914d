"""The recipes' manifests and code blocks at work."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import boto3
import pytest
import yaml

from tests.support.chart import objects_in, render
from tests.support.databases import HOST, PASSWORD, USER, PostgresServer
from tests.support.examples import ROOT
from tests.support.manual import blocks, page, run_until_idle, with_url
from tests.support.operator import Operator
from tests.support.operator_rights import operator_account
from tests.support.servers import Moto, RedisServer
from tests.support.waiting import consistently, eventually

EXAMPLES = ROOT / "examples"
TABLE = EXAMPLES / "postgresql" / "postgresql-table.yaml"
INSERT, GIVEN_UP = blocks(page("recipes/postgresql.md"), "sql")


def create(kube, text):
    """Returns the last object, which is the ScaledJob."""
    return [kube.create(manifest) for manifest in objects_in(text)][-1]


@pytest.fixture
def account(control_plane, namespace):
    return operator_account(control_plane, namespace)


@pytest.fixture
def operator(tmp_path, account, namespace):
    with Operator(tmp_path, account, namespace=namespace) as operator:
        yield operator


@pytest.fixture(scope="module")
def postgres_server(authority):
    with PostgresServer(authority) as server:
        server.url = f"postgresql://{USER}:{quote(PASSWORD, safe='')}@{HOST}:{server.port}/postgres"
        yield server


@pytest.fixture
def postgres(postgres_server):
    postgres_server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    postgres_server.sql(TABLE.with_name("schema.sql").read_text())
    return postgres_server


def test_postgresql_workers_do_each_row_once(postgres, tmp_path):
    postgres.sql(INSERT)
    printed = run_until_idle(TABLE, postgres.url, tmp_path, "postgres")
    assert printed == ["working on apple", "working on banana", "working on cherry"]
    assert postgres.sql("SELECT count(*) FROM tasks WHERE done AND attempts = 1") == "3"


def test_postgresql_gives_no_row_to_two_workers(postgres):
    postgres.sql(INSERT)
    take_and_keep_the_lock = "SELECT take_task(), pg_sleep(1)"
    with ThreadPoolExecutor(4) as pool:
        taken = sorted(pool.map(postgres.sql, [take_and_keep_the_lock] * 4))
    assert taken == ["1|", "2|", "3|", "|"]
    assert postgres.sql("SELECT count(*) FROM held_tasks") == "3"


def test_postgresql_offers_a_dead_workers_row_again_until_its_third_attempt(postgres):
    postgres.sql(INSERT)
    taken = []
    for _ in range(4):
        taken.append(postgres.sql("SELECT take_task()"))
        postgres.sql("UPDATE tasks SET held_until = held_until - interval '1 hour'")
    assert taken == ["1", "1", "1", "2"]
    assert postgres.sql(GIVEN_UP) == "apple"


def test_postgresql_makes_jobs_at_an_insert_and_not_at_a_poll(postgres, kube, operator):
    text = with_url(TABLE, postgres.url).replace("maxReplicaCount: 10", "pollingInterval: 3600")
    scaled_job = create(kube, text)
    eventually(lambda: kube.condition(scaled_job, "Active").get("status"), "False")
    postgres.sql(INSERT)
    eventually(lambda: len(kube.list("Job")), 3)


def test_kueue_gets_one_suspended_job_with_its_label_for_each_entry(
    tmp_path, kube, kubelet, operator
):
    with RedisServer(tmp_path) as redis, redis.client() as client:
        client.execute_command("XGROUP CREATE scenes render 0 MKSTREAM")
        for scene in range(3):
            client.xadd("scenes", {"scene": scene})
        text = (EXAMPLES / "gpu-kueue.yaml").read_text()
        scaled_job = create(kube, text.replace("redis.default.svc:6379", redis.address))
        *_, local_queue = objects_in(blocks(page("recipes/gpu-kueue.md"), "yaml")[0])
        selector = f"kueue.x-k8s.io/queue-name={local_queue['metadata']['name']}"

        def suspended():
            return sorted(j["spec"]["suspend"] for j in kube.list("Job", labelSelector=selector))

        eventually(suspended, [True] * 3)
        admitted = kube.patch(kube.list("Job")[0], {"spec": {"suspend": False}})
        (pod,) = eventually(kubelet.running)
        client.xreadgroup("render", pod.name, {"scenes": ">"}, count=1)
        consistently(suspended, [False, True, True])

        kube.patch(admitted, {"spec": {"suspend": True}})
        eventually(lambda: kubelet.signalled, [pod])
        consistently(suspended, [True] * 3)
        assert kube.condition(scaled_job, "Stuck")["status"] == "False"


def test_sqs_is_read_with_the_role_and_the_grant_that_the_values_give(tmp_path, kube, account):
    (text,) = blocks(page("recipes/sqs-irsa.md"), "yaml")
    text = text.replace("media", kube.namespace).replace("sqs.eu-west-1.amazonaws.com", HOST)
    chart = {each["kind"]: each for each in render(**yaml.safe_load(text))}
    (tmp_path / "policy.yaml").write_text(chart["ConfigMap"]["data"]["policy.yaml"])
    (tmp_path / "token").write_text(account.token)
    annotations = chart["ServiceAccount"]["metadata"]["annotations"]
    with Moto(tmp_path) as moto:
        sqs = boto3.client("sqs", "eu-west-1", endpoint_url=moto.url)
        url = sqs.create_queue(QueueName="transcode")["QueueUrl"]
        for film in ("a", "b"):
            sqs.send_message(QueueUrl=url, MessageBody=film)
        # No keys, and the two variables that EKS gives the pods of an annotated account.
        env = {
            "AWS_ACCESS_KEY_ID": "",
            "AWS_SECRET_ACCESS_KEY": "",
            "AWS_ROLE_ARN": annotations["eks.amazonaws.com/role-arn"],
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
            "AWS_ENDPOINT_URL": moto.url,
        }
        flag = f"--policy={tmp_path / 'policy.yaml'}"
        with Operator(tmp_path, account, flag, namespace=kube.namespace, env=env):
            create(kube, (EXAMPLES / "aws-sqs.yaml").read_text())
            eventually(lambda: len(kube.list("Job")), 2)
