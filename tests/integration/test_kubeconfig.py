"""A kubeconfig makes jobtide who it makes kubectl, or else there is an error."""

import asyncio
import base64
import contextlib
import json
import os
import sys
import time

import pytest

from jobtide.kube.client import ApiError
from jobtide.kube.connect import ConfigError, connect
from tests.support.cli import jobtide
from tests.support.manifests import merged
from tests.support.programs import program

EXEC = "client.authentication.k8s.io/v1"
WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
PLUGIN = f"""#!{sys.executable}
import os, pathlib, sys
pathlib.Path(__file__).with_name("told.json").write_text(os.environ["KUBERNETES_EXEC_INFO"])
print(os.environ["OUTPUT"])
sys.exit(int(sys.argv[1]))
"""


def plugin(status=None, *, code=0, output=None, **fields):
    output = output or json.dumps({"apiVersion": EXEC, "kind": "ExecCredential", "status": status})
    defaults = {"apiVersion": EXEC, "command": "./plugin", "interactiveMode": "Never"}
    given = {"args": [str(code)], "env": [{"name": "OUTPUT", "value": output}]}
    return {"exec": defaults | given | fields}


def oidc(token):
    settings = {"idp-issuer-url": "https://127.0.0.1:1", "client-id": "kubectl", "id-token": token}
    return {"auth-provider": {"name": "oidc", "config": settings}}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def write(control_plane, tmp_path, monkeypatch):
    """Writes a kubeconfig beside an exec plugin, and makes it the one in use."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o700)

    def write(user=None, cluster=None, *, file="config", **top):
        place = {"server": control_plane.url}
        place["certificate-authority-data"] = encoded(control_plane.authority.ca)
        user = {"token": control_plane.admin_kubeconfig.token} if user is None else user
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": merged(place, cluster or {})}],
            "users": [{"name": "me", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "me"}}],
        }
        (path := tmp_path / file).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(config | top))
        monkeypatch.setenv("KUBECONFIG", str(path))
        return path

    return write


async def ask_who(api):
    reply = await api.request("POST", WHO, {})
    return json.loads(reply.body)["status"]["userInfo"]


async def who(**options):
    async with connect(**options) as api:
        return await ask_who(api)


async def agreed(tmp_path):
    """Who both kubectl and jobtide are."""
    command = [program("kubectl"), "auth", "whoami", "-o=json", f"--cache-dir={tmp_path / 'cache'}"]
    kubectl = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    theirs = json.loads((await kubectl.communicate())[0])["status"]["userInfo"]
    assert await who() == theirs
    return theirs


async def test_impersonation_is_whole(control_plane, write, tmp_path):
    extra = {"example.com/a%b": ["one", "two"], "reason": ["été"]}
    acting = {"as": "jane", "as-uid": "17", "as-groups": ["a", "b"], "as-user-extra": extra}
    write({"token": control_plane.admin_kubeconfig.token} | acting)
    groups = ["a", "b", "system:authenticated"]
    assert await agreed(tmp_path) == {
        "username": "jane",
        "uid": "17",
        "groups": groups,
        "extra": extra,
    }

    result = await asyncio.to_thread(jobtide, "top", "-A")
    assert result.exit_code == 2
    assert 'User "jane" cannot list' in result.stderr


async def test_each_kind_of_credential_is_chosen_as_kubectl_does(
    control_plane, namespace, write, tmp_path
):
    admin, robot = control_plane.admin_kubeconfig, control_plane.service_account(namespace, "robot")
    pair = control_plane.authority.client("holder")
    files = {"client-certificate": str(pair.cert_file), "client-key": str(pair.key_file)}
    issued = {"clientCertificateData": pair.cert, "clientKeyData": pair.key}
    (tmp_path / "token").write_text(f"{robot.token}\n")
    for user, name in [
        (files, "holder"),
        (
            {"client-certificate-data": encoded(pair.cert), "client-key-data": encoded(pair.key)},
            "holder",
        ),
        ({"tokenFile": "token", "token": admin.token}, robot.user),
        (plugin({"token": robot.token}, installHint=None), robot.user),
        (plugin(issued), "holder"),
        (plugin(issued | {"token": robot.token}), "holder"),
        (plugin({"token": robot.token}) | {"token": admin.token}, "admin"),
        (plugin(code=1) | files, "holder"),
        (oidc(robot.token), robot.user),
    ]:
        write(user)
        assert (await agreed(tmp_path))["username"] == name


async def test_a_plugin_is_told_what_kubectl_tells_it(control_plane, write, tmp_path):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    token = {"token": control_plane.admin_kubeconfig.token}
    write(plugin(token, provideClusterInfo=True), {"extensions": [extension]})
    await who()
    ours = json.loads((tmp_path / "told.json").read_text())
    kubectl = [program("kubectl"), "get", "--raw=/readyz"]
    assert await (await asyncio.create_subprocess_exec(*kubectl)).wait() == 0
    assert ours == json.loads((tmp_path / "told.json").read_text())
    assert ours["spec"]["cluster"]["config"] == {"audience": "a"}


async def test_of_several_files_the_first_wins_and_paths_start_from_their_own(
    control_plane, write, tmp_path, monkeypatch
):
    pair = control_plane.authority.client("holder")
    user = {"name": "holder", "user": {"client-certificate": "crt", "client-key": "key"}}
    context = {"name": "first", "context": {"cluster": "test", "user": "holder"}}
    top = {"current-context": "first", "contexts": [context], "users": [user], "clusters": None}
    first, second = write(file="first/config", **top), write()
    first.with_name("crt").write_text(pair.cert)
    first.with_name("key").write_text(pair.key)
    (tmp_path / "empty").touch()
    files = (tmp_path / "absent", tmp_path / "empty", first, second)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert (await agreed(tmp_path))["username"] == "holder"
    assert (await who(context="test"))["username"] == "admin"


async def test_in_a_pod_only_the_operator_prefers_the_account_to_the_home_folders_file(
    control_plane, namespace, write, tmp_path, monkeypatch
):
    robot, path = control_plane.service_account(namespace, "robot"), write(file=".kube/config")
    pod = control_plane.mount_service_account(robot, tmp_path / "account")
    pod |= {"JOBTIDE_SERVICE_ACCOUNT_DIR": str(tmp_path / "account"), "HOME": str(tmp_path)}
    for name, value in (pod | {"KUBECONFIG": ""}).items():
        monkeypatch.setenv(name, value)
    assert (await agreed(tmp_path))["username"] == "admin"
    assert (await who(prefer_pod=True))["username"] == robot.user
    path.unlink()
    assert (await who())["username"] == robot.user


EXPIRED = f"a.{encoded(json.dumps({'exp': int(time.time()) - 60})).rstrip('=')}.hunter2"


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"user": plugin(command="no-such-plugin")}, "no-such-plugin cannot be run: No such file"),
        ({"user": plugin(command="./absent", installHint="Get it here.\n")}, "; Get it here."),
        ({"user": plugin({"token": "hunter2"}, code=3)}, "exited with status 3"),
        ({"user": plugin(output="hunter2")}, "printed no ExecCredential"),
        (
            {"user": plugin({"token": "hunter2"}, apiVersion=f"{EXEC}beta1")},
            "check exec.apiVersion",
        ),
        ({"user": plugin({"token": ""})}, "neither a token nor a certificate"),
        ({"user": plugin({"clientCertificateData": "hunter2"})}, "needs its key"),
        ({"user": plugin(interactiveMode="Always")}, "run this in a terminal"),
        ({"user": {"exec": {"command": "a"}}}, "missing required field `apiVersion`"),
        ({"user": {"auth-provider": {"name": "azure"}}}, "auth-provider azure is not supported"),
        ({"user": oidc(EXPIRED)}, "has expired"),
        ({"user": oidc("hunter2")}, "id-token is missing"),
        ({"user": {"tokenFile": "absent"}}, "absent: No such file"),
        ({"user": {"tokenFile": os.devnull}}, "is empty"),
        ({"user": {"token": "hunter2", "username": "me"}}, "both a token and a username"),
        ({"user": {"client-key-data": encoded("hunter2")}}, "a key its certificate"),
        ({"user": {"client-key-data": "hunter2!"}}, "client-key-data is not base64"),
        ({"user": {"as-groups": ["a"]}}, "set `as`"),
        ({"user": {"as": "a\r\nImpersonate-Group: b"}}, "control character"),
        ({"user": {"as": ["a"]}}, "at `$.as`"),
        ({"users": []}, "no user me"),
        ({"clusters": []}, "no cluster test"),
        ({"current-context": ""}, "no current context"),
        ({"cluster": {"insecure-skip-tls-verify": "false"}}, "Expected `bool`"),
        ({"cluster": {"insecure-skip-tls-verify": True}}, "would ignore certificate-authority"),
        ({"cluster": {"certificate-authority-data": encoded("é")}}, "not valid PEM"),
        ({"cluster": {"proxy-url": "socks5://me:hunter2@127.0.0.1:1"}}, "proxy-url is not a URL"),
        ({"cluster": {"server": "https://me:hunter2@127.0.0.1:1"}}, "server holds a login"),
        ({"cluster": {"server": "127.0.0.1:1"}}, "server is not a URL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_an_error_that_holds_no_secret(write, changes, told):
    write(**changes)
    result = jobtide("top", "-A")
    assert (result.exit_code, result.stdout) == (2, "")
    assert told in result.stderr
    assert "hunter2" not in result.stderr


def test_the_operator_does_not_start_without_its_plugin(write, start_operator):
    path = write(plugin(command="no-such-plugin"))
    operator = start_operator(env={"KUBECONFIG": str(path)}, wait=False)
    assert operator.process.wait(60) == 2
    assert "the exec plugin no-such-plugin cannot be run" in operator.log


async def test_a_new_login_keeps_its_context_and_its_failure_is_told(
    control_plane, namespace, write, monkeypatch
):
    monkeypatch.setattr("jobtide.kube.client._LOG_IN_GAP_S", 0)
    robot = control_plane.service_account(namespace, "robot")
    write(plugin({"token": "lapsed"}))
    async with connect() as api:
        write(plugin(code=1))
        with pytest.raises(ApiError, match=r"a new login failed: .* exited with status 1"):
            await ask_who(api)
        write(plugin({"token": robot.token}), **{"current-context": "switched"})
        assert (await ask_who(api))["username"] == robot.user


@pytest.fixture
async def tunnel(control_plane):
    """An HTTP proxy that leads only to the API server. It has `url`, and `asked` for each use."""

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    async def serve(reader, writer):
        server.asked.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", control_plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", []
        yield server


# 0.0.0.0 leads to this machine, but is not loopback, which is never proxied.
@pytest.mark.parametrize(
    ("host", "variables", "own_proxy", "proxied"),
    [
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}"}, False, True),
        ("0.0.0.0", {"https_proxy": "{proxy}", "NO_PROXY": "0.0.0.0:1,10.0.0.0/8"}, False, True),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "a.test, 0.0.0.0/8"}, False, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{proxy}", "no_proxy": "0.0.0.0:{port}"}, False, False),
        ("0.0.0.0", {"HTTP_PROXY": "{proxy}", "ALL_PROXY": "{proxy}"}, False, False),
        ("127.0.0.1", {"HTTPS_PROXY": "{proxy}"}, False, False),
        ("127.0.0.1", {"NO_PROXY": "*"}, True, True),
    ],
    ids=str,
)
async def test_a_proxy_is_used_when_kubectl_uses_it(
    control_plane, write, tunnel, tmp_path, monkeypatch, host, variables, own_proxy, proxied
):
    cluster = {"server": f"https://{host}:{control_plane.port}", "tls-server-name": "localhost"}
    write(cluster=cluster | {"proxy-url": tunnel.url if own_proxy else None})
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(proxy=tunnel.url, port=control_plane.port))
    assert (await agreed(tmp_path))["username"] == "admin"
    ours = [b"Go-http-client" not in asked for asked in tunnel.asked]
    assert set(ours) == ({True, False} if proxied else set())
    assert control_plane.admin_kubeconfig.token.encode() not in b"".join(tunnel.asked)


async def test_a_proxy_that_cannot_be_used_is_named(control_plane, write, tunnel, monkeypatch):
    write(cluster={"server": f"https://0.0.0.0:{control_plane.port}"})
    tunnel.close()
    monkeypatch.setenv("HTTPS_PROXY", tunnel.url)
    with pytest.raises(ApiError, match=r"through the proxy \(see NO_PROXY.*connection refused"):
        await who()
    monkeypatch.setenv("HTTPS_PROXY", "ftp://127.0.0.1")
    with pytest.raises(ConfigError, match="HTTPS_PROXY is not valid"):
        await who()
