"""The lines that `validate` and `migrate` print for a ClusterTriggerAuthentication."""

import re

import pytest
import yaml

from jobtide.api.cluster import ObjectKey
from jobtide.api.policy import Policy
from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.auth.credentials import AuthError
from jobtide.auth.resolver import Resolver
from jobtide.manifests.files import SourceFile
from jobtide.tools.validate.report import validate_sources
from tests.support.manifests import merged, redis_trigger, scaled_job, secret, signed_in
from tests.support.memory_cluster import MemoryCluster
from tests.tools.migrate.kit import attempt, said
from tests.tools.migrate.test_migration import DEPLOYMENT
from tests.tools.validate.test_connection import MSK, RABBITMQ, REDIS, given, login
from tests.tools.validate.test_report import assert_only, findings

A, B = redis_trigger("a.db:6379"), redis_trigger("B.db:6379")
FROM_ENV = {"envFrom": [{"secretRef": {"name": "own"}}]}


def shared(*names, **spec):
    return login(*names or ["password"], cluster=True, **spec)


def users(*triggers, **options):
    return [
        scaled_job(signed_in(trigger, shared()), name=f"work-{index}", **options)
        for index, trigger in enumerate(triggers)
    ]


def annotated(options):
    return {"annotations": {"jobtide.sh/options": options}}


async def operator_allows(manifest, host):
    [user] = map(parse_scaled_job, users(A))
    cluster, group = MemoryCluster(), manifest["apiVersion"].partition("/")[0]
    cluster.put(ObjectKey(manifest["kind"], "", "login", group), manifest)
    resolver = Resolver(cluster, Policy())
    try:
        await resolver.credentials(user.as_owner(), user.triggers[0], lambda: None).allow_host(host)
    except AuthError:
        return False
    finally:
        await resolver.aclose()
    return True


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
async def test_the_line_is_given_once_and_satisfies_both_validate_and_the_operator(group):
    manifest = shared(group=group)
    [finding] = findings(manifest, *users(A, B, A))
    assert (finding.severity, finding.object) == ("warning", "ClusterTriggerAuthentication login")
    assert '{clusterAuthentications: [login], hosts: ["a.db", "b.db"]}' in finding.message
    line, parent = re.search(r"add `(.*?)` under ([\w.]+)", finding.message).groups()
    assert parent == {"jobtide.sh": "spec", "keda.sh": "metadata.annotations"}[group]
    change = yaml.safe_load(line)
    for key in reversed(parent.split(".")):
        change = {key: change}
    mended = merged(manifest, change)
    assert findings(mended, *users(A, B)) == []
    assert not await operator_allows(manifest, "a.db")
    assert [await operator_allows(mended, f"{n}.db") for n in "abc"] == [True, True, False]


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        (
            [
                shared(),
                *users(given(REDIS, addressFromEnv="R"), container=FROM_ENV),
                secret("own", R="c.db:6379"),
            ],
            '`allowedHosts: ["c.db"]`',
        ),
        (
            [shared(), *users(A, given(REDIS, addressFromEnv="R"), container=FROM_ENV)],
            '`allowedHosts: ["a.db", "HOST"]` under spec, with each host that these files do not',
        ),
        (
            [shared("address"), secret("s", address="own.db:6379"), *users(REDIS, A)],
            '`allowedHosts: ["a.db", "own.db"]`',
        ),
        (
            [shared(group="keda.sh", metadata=annotated("allowedNamespaces: [a]")), *users(A)],
            '`allowedHosts: ["a.db"]` to the annotation jobtide.sh/options',
        ),
    ],
)
def test_the_hosts_are_those_that_the_files_show(manifests, words):
    assert_only(findings(*manifests), "warning", "spec", words)


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (shared(allowedHosts=["a.*"]), "spec.allowedHosts"),
        (
            shared(allowedHosts=["*"], metadata=annotated("allowedHosts: [a.*]")),
            "metadata.annotations.jobtide.sh/options",
        ),
    ],
)
def test_a_host_that_the_list_does_not_cover_is_an_error(manifest, field):
    assert_only(findings(manifest, *users(A, B)), "error", field, '`allowedHosts: ["a.*", "b.db"]`')


@pytest.mark.parametrize(
    "manifests",
    [
        [shared("host"), *users(RABBITMQ)],
        [shared("host"), secret("s", host="amqp://broker"), *users(RABBITMQ)],
        [shared() | {"spec": {"env": [{"parameter": "password", "name": "P"}]}}, *users(A)],
        [login("password"), scaled_job(signed_in(A, login()))],
    ],
)
def test_an_object_that_names_the_host_or_shares_nothing_needs_no_list(manifests):
    assert findings(*manifests) == []


def test_the_hosts_are_also_named_for_an_object_that_is_not_in_the_files():
    assert "its allowedHosts or a grant must cover a.db" in findings(*users(A))[0].message


def test_a_local_run_needs_no_list():
    assert findings(shared(), *users(A), local=True) == []


OLD, OLD_USERS = shared(group="keda.sh"), users(A, B, group="keda.sh")
WEB = merged(DEPLOYMENT, {"spec": {"triggers": [signed_in(A, OLD), {"type": "zzz"}]}})


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        ([OLD, *OLD_USERS], 'add `allowedHosts: ["a.db", "b.db"]` under spec'),
        ([OLD, *OLD_USERS, WEB], """add `jobtide.sh/options: 'allowedHosts: ["a.db", "b.db"]'`"""),
        (OLD_USERS, 'give it `allowedHosts: ["a.db", "b.db"]` under spec, or under keda.sh'),
        ([OLD], 'add `allowedHosts: ["HOST"]` under spec'),
        ([merged(OLD, {"spec": {"allowedHosts": ["a.db"]}}), *OLD_USERS], "does not cover b.db"),
    ],
)
def test_migrate_prints_the_line_once_for_the_group_that_the_object_ends_in(manifests, words):
    assert said(attempt(manifests)).count(words) == 1


def pods_of(host):
    metadata = {"url": f"http://{host}/", "valueLocation": "n", "targetValue": "1"}
    trigger = {"type": "metrics-api", "metadata": metadata}
    return given(trigger, aggregateFromKubeServiceEndpoints="true", includesHeld="true")


@pytest.mark.parametrize(
    ("trigger", "words", "is_said"),
    [
        (pods_of("api.shop"), "only if the host is written as SERVICE.NAMESPACE.svc", True),
        (pods_of("api.shop.svc"), "SERVICE.NAMESPACE.svc", False),
        (given(MSK, sasl="none"), "the hosts that its servers name", True),
        (A | {"type": "redis-cluster"}, "the hosts that its servers name", True),
        (A, "servers name", False),
    ],
)
def test_the_line_comes_with_what_else_it_takes(trigger, words, is_said):
    for objects in ([], [shared()], [shared(allowedHosts=["other.db"])]):
        found = findings(*objects, *users(trigger))
        [advice] = [finding.message for finding in found if "allowedHosts" in finding.message]
        assert (words in advice) == is_said
    assert (words in said(attempt(users(trigger, group="keda.sh")))) == is_said


def only(host, *names, **options):
    return login(*names or ["password"], allowedHosts=[host], **options)


def job(trigger, name="work"):
    return scaled_job(signed_in(trigger, login()), name=name)


@pytest.mark.parametrize(
    ("files", "faulty"),
    [
        ({"dev/j": job(A), "dev/a": only("a.db"), "prod/j": job(B), "prod/a": only("b.db")}, []),
        ({"dev/a": only("a.db"), "prod/j/j": job(B), "prod/a/a": only("c.db")}, ["prod/a/a"]),
        ({"dev/a": only("a.db"), "prod/j": job(B), "prod/a": only("b.db", group="keda.sh")}, []),
        ({"a/dev": only("a.db"), "a/prod": only("b.db"), "j/dev": job(A), "j/prod": job(B)}, []),
        ({"a/dev": only("a.db"), "a/prod": only("a.db"), "j": job(B)}, ["a/dev"]),
        ({"a/dev": login("password"), "a/prod": login("host"), "j": job(RABBITMQ)}, []),
        ({"dev/j": job(A), "dev/a": only("a.db"), "prod/j": job(B)}, []),
        (
            {
                "dev/j": job(REDIS, "dev"),
                "dev/a": only("a.db", "address"),
                "dev/s": secret("s", address="a.db:6379"),
                "prod/j": job(REDIS, "prod"),
                "prod/a": only("b.db", "address"),
            },
            [],
        ),
    ],
)
def test_one_environment_is_not_judged_by_the_objects_of_another(files, faulty):
    found = validate_sources(
        [SourceFile(name, yaml.dump(m).encode()) for name, m in files.items()]
    ).findings()
    assert [finding.file for finding in found if finding.field != "metadata.name"] == faulty
