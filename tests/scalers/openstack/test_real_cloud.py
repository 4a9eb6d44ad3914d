import time
import uuid
from urllib.parse import quote

import pytest

from tests.scalers.openstack.cloud import PASSWORD, Cloud

# The first test also installs and starts three services.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def cloud(tmp_path_factory, postgres_server):
    with Cloud(tmp_path_factory.mktemp("openstack"), postgres_server) as started:
        yield started


@pytest.fixture
def login(cloud):
    user = {"userID": cloud.user, "password": PASSWORD, "projectID": cloud.project}
    return {"authURL": cloud.auth_url} | user


@pytest.fixture(scope="module")
def container(cloud):
    name = "wörk & more"
    url = f"{cloud.swift_url}/{quote(name)}"
    cloud.call("PUT", url)
    for path in ("a", "in/", "in/b", "in/c d", "in/deep/e", "in/deep/f"):
        cloud.call("PUT", f"{url}/{quote(path)}", b"")
    return {"containerName": name}


@pytest.mark.parametrize(
    ("metadata", "want"),
    [
        ({}, 6),
        ({"objectLimit": 4}, 4),
        ({"onlyFiles": True}, 5),
        ({"objectPrefix": "in/"}, 5),
        ({"objectPrefix": "in/", "objectDelimiter": "/"}, 4),
        ({"objectPrefix": "in/", "objectDelimiter": "/", "onlyFiles": True}, 2),
        ({"objectPrefix": "none"}, 0),
    ],
)
async def test_objects_are_counted_over_all_pages(
    triggers, monkeypatch, container, login, metadata, want
):
    monkeypatch.setattr("jobtide.scalers.openstack.swift._PAGE", 2)
    assert (await triggers.read("openstack-swift", container | metadata, login)).count == want


async def test_an_application_credential_signs_in(triggers, cloud, container):
    url = f"{cloud.auth_url}users/{cloud.user}/application_credentials"
    made = cloud.call("POST", url, {"application_credential": {"name": "scaler"}})[1].popitem()[1]
    login = {"appCredentialID": made["id"], "appCredentialSecret": made["secret"]}
    login |= {"authURL": cloud.auth_url.removesuffix("v3/"), "regionName": "north"}
    assert (await triggers.read("openstack-swift", container, login)).count == 6


@pytest.mark.parametrize(
    ("metadata", "parameters", "words"),
    [
        ({"containerName": "gone"}, {}, "the container does not exist"),
        ({}, {"password": "not-the-password"}, "Keystone refuses the login"),
        ({}, {"regionName": "south"}, "names no object store"),
    ],
)
async def test_a_refusal_names_the_fix(triggers, container, login, metadata, parameters, words):
    error = await triggers.error("openstack-swift", container | metadata, login | parameters)
    assert words in str(error)


async def test_the_newest_measure_counts_though_its_period_has_ended(triggers, cloud, login):
    policy = {"name": uuid.uuid4().hex, "definition": [{"granularity": 86400, "points": 9}]}
    cloud.call("POST", cloud.metrics_url.replace("metric", "archive_policy"), policy)
    metric = cloud.call("POST", cloud.metrics_url, {"archive_policy_name": policy["name"]})[1]["id"]
    metadata = {"metricsURL": cloud.metrics_url, "metricID": metric, "threshold": 1}
    metadata |= {"aggregationMethod": "max", "granularity": 86400}

    async def count_after(days_ago, value):
        url = f"{cloud.metrics_url}/{metric}/measures"
        cloud.call("POST", url, [{"timestamp": time.time() - 86400 * days_ago, "value": value}])
        cloud.call("GET", f"{url}?refresh=true")
        # Another threshold makes it another question, whose answer is not shared.
        asked = metadata | {"threshold": value}
        return (await triggers.read("openstack-metric", asked, login)).count

    assert [await count_after(*each) for each in ((3, 9), (1, 4.5), (0, 2))] == [0, 4.5, 2]
    error = await triggers.error("openstack-metric", metadata | {"granularity": 60}, login)
    assert "archive policy" in str(error)
