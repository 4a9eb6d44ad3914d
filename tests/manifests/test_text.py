"""A policy, a kubeconfig and a YAML reply are read alike, however they were saved."""

import json

import pytest

from jobtide.api.policy import PolicyError, load_policy
from jobtide.kube import kubeconfig
from jobtide.kube.config import ConfigError
from jobtide.manifests.files import SourceFile
from jobtide.scalers.common.formats import extractor
from jobtide.triggers.errors import TriggerError

POLICY = "# café\ntimeoutSeconds: 9\n"
KUBECONFIG = """\
# café
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1', certificate-authority: ca}}]
users: [{name: a, user: {tokenFile: token}}]
"""
saved_by_anyone = pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\n"), ("utf-8-sig", "\r\n")]
)
not_utf_8 = pytest.mark.parametrize(("encoding", "byte"), [("utf-16", 1), ("cp1252", 6)])


def refusal(byte):
    return f"line 1: byte {byte} of this line is not UTF-8, .* UTF-16 .*; save the file as UTF-8"


@pytest.fixture
def policy(tmp_path):
    def policy(text, encoding="utf-8", newline="\n"):
        (tmp_path / "policy.yaml").write_text(text, encoding, newline=newline)
        return load_policy(tmp_path / "policy.yaml", environ={})

    return policy


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Saves a kubeconfig and the files that it names, or only the one that is named."""
    files = {"config": KUBECONFIG, "token": "# café\n", "ca": "PEM\n"}
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))

    def save(encoding, newline="\n", only=None):
        for name, text in files.items():
            chosen = encoding if only in (None, name) else "utf-8"
            (tmp_path / name).write_text(text, chosen, newline=newline)

    return save


@saved_by_anyone
def test_a_policy_reads_like_a_clean_one(policy, encoding, newline):
    assert policy(POLICY, encoding, newline).timeout_s == 9


@not_utf_8
def test_a_policy_in_another_encoding_is_refused_with_the_place(policy, encoding, byte):
    with pytest.raises(PolicyError, match=refusal(byte)):
        policy(POLICY, encoding)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("grants: []\ngrants: []\n", "line 2: the key grants is given twice"),
        ("grants: []\n---\ngrants: []\n", "line 3: holds several YAML documents"),
    ],
)
def test_an_ambiguous_policy_is_refused(policy, text, words):
    with pytest.raises(PolicyError, match=words):
        policy(text)


@pytest.mark.parametrize("narrow", ["{hosts: [db], <<: *wide}", "{<<: *wide, hosts: [db]}"])
def test_a_merge_does_not_widen_the_hosts_that_a_grant_names(policy, narrow):
    wide = "&wide {namespaces: [ops], identities: [aws], hosts: ['*']}"
    grant = policy(f"grants: [{wide}, {narrow}]").grants[1]
    assert (grant.identities, grant.hosts) == (("aws",), ("db",))


@saved_by_anyone
async def test_a_kubeconfig_and_its_files_read_like_clean_ones(save, encoding, newline):
    save(encoding, newline)
    config = await kubeconfig.load(None)
    assert (config.authorization, config.ca.strip()) == ("Bearer # café", "PEM")


@not_utf_8
@pytest.mark.parametrize("name", ["config", "token"])
async def test_a_kubeconfig_in_another_encoding_is_refused(save, name, encoding, byte):
    save(encoding, only=name)
    with pytest.raises(ConfigError, match=f"{name}, {refusal(byte)}"):
        await kubeconfig.load(None)


@pytest.mark.parametrize("line", ['token: "hunter2', "token: *hunter2", "token: hunter2: a"])
async def test_a_broken_kubeconfig_is_told_its_line_but_not_quoted(save, tmp_path, line):
    (tmp_path / "config").write_text(f"kind: Config\n{line}\n")
    with pytest.raises(ConfigError, match="config, line 2: ") as caught:
        await kubeconfig.load(None)
    assert "hunter2" not in str(caught.value)


def test_a_manifest_is_told_the_line_and_byte_that_is_not_utf_8():
    [finding] = SourceFile("f.yaml", b"a: 1\r\nb: caf\xe9\r\n").findings
    assert str(finding).startswith("f.yaml:2: error: byte 7 of this line is not UTF-8")


def test_utf_16_with_no_byte_order_mark_is_named():
    [finding] = SourceFile("f.yaml", "kind: Secret\n".encode("utf-16-le")).findings
    assert "save a UTF-16 file as UTF-8" in finding.message


@pytest.mark.parametrize(
    "body", ["n: 010", "{u: http://a?b, n: 10}", json.dumps({"n": 10}, indent="\t")]
)
def test_a_yaml_reply_keeps_its_keys_and_numbers_as_written(body):
    assert extractor("yaml", "n")(body.encode()) == 10


@pytest.mark.parametrize("body", [b"n: 1\nn: 2", b"[" * 200_000], ids=["a key twice", "deep"])
def test_an_ambiguous_or_hostile_yaml_reply_is_refused(body):
    with pytest.raises(TriggerError, match="not valid yaml"):
        extractor("yaml", "n")(body)
