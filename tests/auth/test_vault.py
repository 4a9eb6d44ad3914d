"""Against a real Vault. Only the API server's TokenReview, which Vault calls, is a stand-in."""

import json
import uuid

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from jobtide.auth.credentials import AuthError
from tests.auth.vault_server import Vault
from tests.support.waiting import aconsistently, aeventually
from tests.support.web import serving


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with Vault(tmp_path_factory.mktemp("vault")) as server:
        yield server


@pytest.fixture
def leasing_vault(tmp_path):
    """Its stores give a lease with each read, as a database's secrets engine does."""
    with Vault(tmp_path, "-dev-leased-kv") as server:
        yield server


def secret(path, key="password", **more):
    return {"parameter": key, "path": path, "key": key, **more}


@pytest.fixture
async def stored(vault):
    """A secret with a password, which a token with the policy `reader` may read."""
    path = f"{await vault.mount('kv', options={'version': '1'})}/redis"
    await vault.call(path, password="hunter2")
    await vault.call("sys/policies/acl/reader", policy='path "+/redis" { capabilities = ["read"] }')
    return secret(path)


@pytest.fixture
async def kubernetes(vault, world, stored, rsa_key, authority):
    """Sets up a role for default/reader. Returns the settings that log in with it."""

    async def request_token(namespace, account, lifetime_s, audiences):
        world.cluster.tokens.append((namespace, account))
        place = {"namespace": namespace, "serviceaccount": {"name": account, "uid": "1"}}
        claims = {"sub": f"system:serviceaccount:{namespace}:{account}", "kubernetes.io": place}
        return jwt.encode(claims | {"aud": audiences, "iat": 1, "exp": 2**32}, rsa_key, "RS256")

    def review(seen):
        spec = json.loads(seen.body)["spec"]
        audiences = spec.get("audiences") or ["the-api-server"]
        claims = jwt.decode(spec["token"], rsa_key.public_key(), ["RS256"], audience=audiences)
        user = {"username": claims["sub"], "uid": "1"}
        return {"status": {"authenticated": True, "user": user, "audiences": audiences}}

    async def set_up(**role):
        await vault.call(
            f"auth/{mount}/role/scaler",
            bound_service_account_names="reader",
            bound_service_account_namespaces="default",
            token_policies="reader",
            **role,
        )
        credential = {"serviceAccountName": "reader"}
        return {
            "authentication": "kubernetes",
            "mount": mount,
            "role": "scaler",
            "credential": credential,
        }

    world.cluster.request_token, mount = request_token, uuid.uuid4().hex
    async with serving(review, tls=authority.server_context()) as api:
        await vault.call(f"sys/auth/{mount}", type="kubernetes")
        await vault.call(
            f"auth/{mount}/config",
            kubernetes_host=api.url,
            kubernetes_ca_cert=authority.ca,
            disable_local_ca_jwt=True,
        )
        yield set_up


@pytest.mark.parametrize(("version", "kind"), [(1, ""), (1, "secret"), (2, ""), (2, "secretV2")])
async def test_both_kinds_of_store_are_read_and_a_rotation_is_told(world, vault, version, kind):
    world.policy["refreshSeconds"] = 0.1
    mount = await vault.mount("kv", options={"version": str(version)})
    path = f"{mount}/redis" if version == 1 else f"{mount}/data/redis"

    async def write(**values):
        try:
            await vault.call(path, **(values if version == 1 else {"data": values}))
        except AssertionError:  # a new version 2 store takes a moment to open
            return False
        return True

    await aeventually(lambda: write(password="first", other="a"))
    credentials = world.credentials(vault.spec(secret(path, type=kind)))
    assert await credentials.parameter("password") == "first"
    await write(password="first", other="b")
    await aconsistently(lambda: world.changes, 0, seconds=0.3)
    await write(password="second")
    await aeventually(lambda: world.changes, 1)
    assert await credentials.parameter("password") == "second"
    assert credentials.secrets() == {"second"}


async def test_a_secret_that_arrives_late_or_is_deleted_is_told(world, vault, stored):
    world.policy["refreshSeconds"] = 0.1
    path = f"{stored['path']}-late"
    credentials = world.credentials(vault.spec(secret(path)))
    with pytest.raises(AuthError, match=f"hashiCorpVault for password: .* has nothing at '{path}'"):
        await credentials.parameter("password")
    await vault.call(path, password="late")
    await aeventually(lambda: world.changes, 1)
    assert await credentials.parameter("password") == "late"
    await vault.call(path, "DELETE")
    await aeventually(lambda: world.changes, 2)


async def test_an_outage_keeps_the_last_value(world, vault, stored):
    world.policy |= {"refreshSeconds": 0.05, "timeoutSeconds": 4}
    credentials = world.credentials(vault.spec(stored))
    await credentials.parameter("password")
    vault.freeze()
    try:
        await aconsistently(lambda: credentials.parameter("password"), "hunter2", seconds=5)
    finally:
        vault.thaw()
    assert world.changes == 0


@pytest.mark.parametrize(
    ("key", "settings", "message"),
    [
        ("absent", {}, "has no key 'absent'"),
        (
            "password",
            {"credential": {"token": "wrong"}},
            "denies access to 'auth/token/lookup-self'$",
        ),
        ("password", {"credential": {}}, "give credential.token"),
        ("password", {"address": "vault:8200"}, "address is not valid"),
        ("password", {"authentication": "kubernetes"}, "needs `mount` and `role`"),
    ],
)
async def test_a_fault_is_named(world, vault, stored, key, settings, message):
    credentials = world.credentials(vault.spec(secret(stored["path"], key), **settings))
    with pytest.raises(AuthError, match=message):
        await credentials.parameter(key)


async def test_a_given_token_is_renewed_and_never_revoked(world, vault, stored):
    world.policy["refreshSeconds"] = 0.1
    token = (await vault.call("auth/token/create", policies=["reader"], ttl="1h"))["auth"]

    async def renewed_at():
        found = await vault.call("auth/token/lookup", token=token["client_token"])
        return found["data"].get("last_renewal", "")

    credentials = world.credentials(vault.spec(stored, credential={"token": token["client_token"]}))
    assert await credentials.parameter("password") == "hunter2"
    renewals = {await renewed_at()}

    async def count():
        renewals.add(await renewed_at())
        return len(renewals) >= 3

    await aeventually(count)
    await credentials.aclose()
    assert token["accessor"] in await vault.tokens()


async def test_the_operators_token_needs_a_grant_and_never_outranks_a_tenants(
    world, vault, stored, monkeypatch
):
    monkeypatch.setenv("VAULT_TOKEN", "root")
    world.grant(identities=["vault"], hosts=["127.0.0.1"])
    spec = vault.spec(stored, credential={})
    assert await world.credentials(spec).parameter("password") == "hunter2"
    with pytest.raises(AuthError, match=r"identities: \['vault'\]"):
        await world.credentials(spec, namespace="other").parameter("password")
    own = world.credentials(vault.spec(stored, credential={"token": "wrong"}), auth="own")
    with pytest.raises(AuthError, match="denies access"):
        await own.parameter("password")


@pytest.mark.parametrize(
    "path", ["auth/token/lookup-self", "/secret/../auth/token/lookup-self", "sys/mounts", "//sys/x"]
)
async def test_a_granted_token_cannot_be_read_back(world, vault, monkeypatch, path):
    monkeypatch.setenv("VAULT_TOKEN", "root")
    world.grant(identities=["vault"], hosts=["127.0.0.1"])
    spec = vault.spec({"parameter": "password", "path": path, "key": "id"}, credential={})
    with pytest.raises(AuthError, match="is no secret"):
        await world.credentials(spec).parameter("password")


@pytest.mark.parametrize("close", ["credentials", "resolver"])
async def test_triggers_share_a_login_which_is_revoked_with_the_last(
    world, vault, stored, kubernetes, close
):
    before = await vault.tokens()
    first = world.credentials(vault.spec(stored, **await kubernetes()), shared=True)
    second = world.credentials(auth="auth", shared=True)
    assert [await each.parameter("password") for each in (first, second)] == ["hunter2"] * 2
    assert world.cluster.tokens == [("default", "reader")]
    await first.aclose()
    assert len(await vault.tokens() - before) == 1
    await (second if close == "credentials" else world.resolver).aclose()
    assert not await vault.tokens() - before


async def test_another_namespace_cannot_use_a_shared_objects_login(
    world, vault, stored, kubernetes
):
    spec = vault.spec(stored, **await kubernetes())
    await world.credentials(spec, shared=True).parameter("password")
    with pytest.raises(AuthError, match=r"denies access to 'auth/.*/login'"):
        await world.credentials(auth="auth", shared=True, namespace="other").parameter("password")


async def test_a_login_is_replaced_at_its_maximum_age(world, vault, stored, kubernetes):
    login = await kubernetes(token_ttl="8s", token_max_ttl="8s")
    credentials = world.credentials(vault.spec(stored, **login))
    await credentials.parameter("password")
    await aeventually(lambda: len(world.cluster.tokens) >= 2)
    assert await credentials.parameter("password") == "hunter2"


async def test_a_token_file_needs_a_grant(world, vault, stored, kubernetes, tmp_path):
    login = await kubernetes()
    (tmp_path / "granted").mkdir()
    for file in ("granted/token", "private"):
        token = await world.cluster.request_token("default", "reader", 600, ["the-api-server"])
        (tmp_path / file).write_text(token)
    world.grant(files=[f"{tmp_path}/granted/*"], hosts=["127.0.0.1"])

    def ask(name, **credential):
        spec = vault.spec(stored, **login | {"credential": credential})
        return world.credentials(spec, auth=name).parameter("password")

    assert await ask("granted", serviceAccount=f"{tmp_path}/granted/token") == "hunter2"
    with pytest.raises(AuthError, match=rf"files: \['{tmp_path}/private'\]"):
        await ask("climbing", serviceAccount=f"{tmp_path}/granted/../private")
    with pytest.raises(AuthError, match=r"give credential\.serviceAccountName.*files: \['/var/run"):
        await ask("default")


async def test_a_certificate_matches_its_key_and_is_issued_again_before_it_expires(world, vault):
    mount = await vault.mount("pki")
    await vault.call(f"{mount}/root/generate/internal", common_name="ca", key_type="ec", ttl="1h")
    await vault.call(f"{mount}/roles/any", allow_any_name=True, key_type="ec")
    keys = ("certificate", "private_key", "ca_chain")

    def issued(name, ttl):
        request = {"commonName": "scaler.test", "ipSans": "127.0.0.1", "ttl": ttl}
        secrets = [secret(f"{mount}/issue/any", k, type="pki", pkiData=request) for k in keys]
        return world.credentials(vault.spec(*secrets), auth=name)

    credentials = issued("long", "10m")
    cert, key, chain = [(await credentials.parameter(name)).encode() for name in keys]
    certificate = x509.load_pem_x509_certificate(cert)
    assert certificate.subject.rfc4514_string() == "CN=scaler.test"
    assert certificate.public_key() == load_pem_private_key(key, None).public_key()
    certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(chain))

    short = issued("short", "2s")
    first = await short.parameter("certificate")
    await aeventually(lambda: world.changes)
    assert await short.parameter("certificate") != first


async def test_a_leased_secret_is_renewed_in_place_and_revoked_at_the_end(leasing_vault, world):
    vault, path = leasing_vault, "secret/database"
    await vault.call(path, username="u", password="p", ttl="12s")
    credentials = world.credentials(vault.spec(secret(path), secret(path, "username")))
    assert [await credentials.parameter(name) for name in ("username", "password")] == ["u", "p"]
    (lease,) = (await vault.call(f"sys/leases/lookup/{path}", "LIST"))["data"]["keys"]

    async def renewed():
        found = await vault.call("sys/leases/lookup", lease_id=f"{path}/{lease}")
        return found["data"]["last_renewal"]

    await aeventually(renewed)
    await credentials.aclose()
    with pytest.raises(AssertionError, match="invalid lease"):
        await renewed()
    assert world.changes == 0
