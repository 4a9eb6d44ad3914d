"""Against a stand-in for Microsoft Entra and Key Vault, built from their documented replies."""

import pytest
from aiohttp import web

from jobtide.auth.credentials import AuthError
from tests.support.waiting import aeventually
from tests.support.web import serving

STORAGE = "https://storage.azure.com/"


@pytest.fixture
async def azure(world, authority, monkeypatch, tmp_path):
    def answer(seen):
        if server.down:
            return web.Response(status=503)
        if seen.path.endswith("/oauth2/v2.0/token"):
            if seen.form.get("client_secret") == "wrong":
                error = {"error": "invalid_client", "error_description": "AADSTS7000215: private"}
                return web.json_response(error, status=401)
            token = f"{seen.form['client_id']}-{len(server.seen)}"
            scopes[f"Bearer {token}"] = seen.form["scope"]
            return {"token_type": "Bearer", "access_token": token, "expires_in": server.lifetime_s}
        scope = scopes.get(seen.headers["Authorization"], "")
        if not (scope.startswith("https://vault.") and seen.query["api-version"]):
            return web.Response(status=401)
        value = server.secrets.get(seen.path.removeprefix("/secrets/"))
        return {"value": value} if value else web.Response(status=404)

    scopes = {}
    (tmp_path / "ca.crt").write_text(authority.ca)
    (tmp_path / "token").write_text("federated")
    world.policy["caDirs"] = [str(tmp_path)]
    async with serving(answer, tls=authority.server_context()) as server:
        server.lifetime_s, server.secrets = 3599, {"redis/": "newest", "redis/v1": "oldest"}
        server.down = False
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", f"{server.url}/")
        monkeypatch.setenv("AZURE_TENANT_ID", "directory")
        monkeypatch.setenv("AZURE_CLIENT_ID", "operator")
        monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "token"))
        yield server


def workload(**settings):
    return {"podIdentity": {"provider": "azure-workload", **settings}}


def token_of(credentials):
    return credentials.azure_token(STORAGE, host="queue.test")


async def test_the_federated_token_is_exchanged_once(world, azure):
    world.grant(identities=["azure"], hosts=["queue.test"])
    credentials = world.credentials(workload())
    assert await credentials.pod_identity() == "azure"
    assert [await token_of(credentials) for _ in range(2)] == ["operator-1"] * 2
    assert credentials.secrets() == {"operator-1"}
    assert azure.seen[0].path == "/directory/oauth2/v2.0/token"
    assert azure.seen[0].form == {
        "grant_type": "client_credentials",
        "client_id": "operator",
        "scope": "https://storage.azure.com/.default",
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        "client_assertion": "federated",
    }


async def test_a_token_is_renewed_quietly_with_the_newest_federated_token(world, azure, tmp_path):
    world.grant(roles=["team"])
    azure.lifetime_s = 1
    credentials = world.credentials(workload(identityId="team", identityTenantId="theirs"))
    assert await token_of(credentials) == "team-1"
    (tmp_path / "token").write_text("rotated")
    await aeventually(lambda: azure.seen[-1].form["client_assertion"], "rotated")

    async def renewed():
        return await token_of(credentials) != "team-1"

    await aeventually(renewed)
    assert azure.seen[-1].path.startswith("/theirs/")
    assert world.changes == 0


async def test_an_expired_token_is_not_handed_out_in_an_outage_and_recovery_is_told(world, azure):
    world.grant(identities=["azure"])
    azure.lifetime_s = 1
    credentials = world.credentials(workload())
    await token_of(credentials)
    azure.down = True
    await aeventually(lambda: world.changes, 1)
    with pytest.raises(AuthError, match="HTTP 503"):
        await token_of(credentials)
    azure.down = False
    await aeventually(lambda: world.changes, 2)
    assert await token_of(credentials) != "operator-1"


@pytest.mark.parametrize(
    ("grant", "spec", "message"),
    [
        ({"roles": ["*"]}, workload(), r"identities: \['azure'\]"),
        ({"roles": ["*"]}, workload(identityId="OPERATOR"), r"identities: \['azure'\]"),
        ({"identities": ["azure"]}, workload(identityId="team"), r"roles: \['team'\]"),
        ({"identities": ["azure"]}, {}, "provider: azure-workload"),
        (
            {"identities": ["azure"], "hosts": ["queue.test"]},
            workload(identityTenantId="t", identityAuthorityHost="https://localhost/"),
            r"hosts: \['localhost'\]",
        ),
        (
            {"roles": ["team"]},
            workload(
                identityId="team", identityTenantId="t", identityAuthorityHost="https://localhost/"
            ),
            r"identities: \['azure'\], hosts: \['localhost'\]",
        ),
    ],
)
async def test_nothing_is_sent_without_the_right_grant(world, azure, grant, spec, message):
    world.grant(**grant)
    with pytest.raises(AuthError, match=message):
        await token_of(world.credentials(spec))
    assert azure.seen == []


async def test_an_operator_with_no_workload_identity_says_so(world):
    world.grant(identities=["azure"])
    with pytest.raises(AuthError, match="has no Azure workload identity"):
        await token_of(world.credentials(workload()))


def key_vault(azure, login, name="redis", version=""):
    secrets = [{"parameter": "password", "name": name, "version": version}]
    return {"azureKeyVault": {"vaultUri": azure.url, "secrets": secrets} | login}


def client(world, azure, secret="right"):
    proof = world.secret_value("client", secret)
    return {
        "credentials": {"clientId": "app", "tenantId": "t", "clientSecret": proof},
        "cloud": {
            "type": "Private",
            "activeDirectoryEndpoint": azure.url,
            "keyVaultResourceURL": "https://vault.test",
        },
    }


async def test_key_vault_is_read_once_a_wrong_client_secret_is_fixed_and_again_later(world, azure):
    world.policy["refreshSeconds"] = 0.1
    credentials = world.credentials(key_vault(azure, client(world, azure, "wrong")))
    with pytest.raises(AuthError, match=r"issue a token: invalid_client, AADSTS7000215$"):
        await credentials.parameter("password")
    world.secret_value("client", "right")
    await aeventually(lambda: world.changes, 1)
    assert await credentials.parameter("password") == "newest"
    azure.secrets["redis/"] = "rotated"
    await aeventually(lambda: world.changes, 2)
    assert await credentials.parameter("password") == "rotated"
    (login,) = [seen.form for seen in azure.seen if seen.form.get("client_secret") == "right"]
    assert login["scope"] == "https://vault.test/.default"


async def test_key_vault_takes_pod_identity_only_for_a_granted_vault(world, azure):
    world.grant(identities=["azure"], hosts=["127.0.0.1"])
    pinned = world.credentials(key_vault(azure, workload(), version="v1"))
    assert await pinned.parameter("password") == "oldest"
    assert azure.seen[0].form["scope"] == "https://vault.azure.net/.default"
    elsewhere = workload() | {"vaultUri": azure.url.replace("127.0.0.1", "localhost")}
    with pytest.raises(AuthError, match=r"hosts: \['localhost'\]"):
        await world.credentials(key_vault(azure, elsewhere), auth="b").parameter("password")


@pytest.mark.parametrize(
    ("name", "resource"),
    [
        ("AzureCloud", "azure.net"),
        ("AzurePublicCloud", "azure.net"),
        ("AzureUSGovernment", "usgovcloudapi.net"),
        ("AZUREUSGOVERNMENTCLOUD", "usgovcloudapi.net"),
        ("AzureChinaCloud", "azure.cn"),
        ("AzureGermanCloud", "microsoftazure.de"),
        ("AzureStackCloud", "stack.test"),
    ],
)
async def test_key_vault_takes_every_name_of_a_cloud(
    world, azure, monkeypatch, tmp_path, name, resource
):
    (tmp_path / "stack.json").write_text('{"keyVaultEndpoint": "https://vault.stack.test/"}')
    monkeypatch.setenv("AZURE_ENVIRONMENT_FILEPATH", str(tmp_path / "stack.json"))
    world.grant(identities=["azure"])
    spec = key_vault(azure, workload() | {"cloud": {"type": name}})
    assert await world.credentials(spec).parameter("password") == "newest"
    assert azure.seen[0].form["scope"] == f"https://vault.{resource}/.default"


@pytest.mark.parametrize(
    ("login", "message"),
    [
        (workload(), r"has no secret '\.\./keys\?x'"),
        ({}, "give `credentials`"),
        ({"vaultUri": "http://localhost"}, "vaultUri is not valid"),
        ({"cloud": {"type": "Moon"}}, "cloud.type is not known"),
        ({"cloud": {"type": "Private"}}, "activeDirectoryEndpoint is not valid"),
    ],
)
async def test_a_key_vault_fault_is_named(world, azure, login, message):
    world.grant(identities=["azure"])
    with pytest.raises(AuthError, match=message):
        await world.credentials(key_vault(azure, login, "../keys?x")).parameter("password")
    assert all(seen.path.startswith(("/secrets/", "/directory/")) for seen in azure.seen)
