import re
from pathlib import Path

import pytest

from jobtide.api.policy import PolicyError, load_policy


@pytest.fixture
def load(tmp_path):
    def load(text, environ=None, **flags):
        (tmp_path / "policy.yaml").write_text(text)
        return load_policy(tmp_path / "policy.yaml", environ=environ or {}, **flags)

    return load


def test_kedas_variables_are_read():
    policy = load_policy(
        environ={
            "POD_NAMESPACE": "pod",
            "KEDA_CLUSTER_OBJECT_NAMESPACE": "keda",
            "KEDA_RESTRICT_SECRET_ACCESS": "True",
            "KEDA_HTTP_DEFAULT_TIMEOUT": "1500",
            "KEDA_BOUND_SERVICE_ACCOUNT_TOKEN_EXPIRY": "1h30m",
        }
    )
    assert (policy.cluster_object_namespace, policy.restrict_secret_access) == ("keda", True)
    assert (policy.timeout_s, policy.token_lifetime_s, policy.grants) == (1.5, 5400, ())


def test_flags_outrank_the_file_which_outranks_variables(load):
    text = "{timeoutSeconds: 9, caDirs: [/file], filePathRoot: /file}"
    policy = load(text, {"KEDA_HTTP_DEFAULT_TIMEOUT": "1"}, ca_dirs=["/a"], file_path_root="/b")
    assert (policy.timeout_s, policy.ca_dirs, policy.file_path_root) == (9, ("/a",), "/b")


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("KEDA_RESTRICT_SECRET_ACCESS", "maybe"),
        ("KEDA_HTTP_DEFAULT_TIMEOUT", "3s"),
        ("KEDA_BOUND_SERVICE_ACCOUNT_TOKEN_EXPIRY", "1m"),
        ("KEDA_BOUND_SERVICE_ACCOUNT_TOKEN_EXPIRY", "soon"),
    ],
)
def test_a_bad_variable_is_named(variable, text):
    with pytest.raises(PolicyError, match=f"^{variable}: got '{text}'; use"):
        load_policy(environ={variable: text})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grant: []", "unknown field `grant`"),
        ("[a]", "Expected `object`"),
        ("{", "policy file"),
        ("deniedNetworks: [nearby]", "use a network such as"),
        ("grants: [{identities: [aws], hosts: [a]}]", "say whom it is for"),
        ("grants: [{namespaces: [a], hosts: [a]}]", "say what it grants"),
        ("grants: [{namespaces: [a], identities: [aws]}]", "say where"),
        ("grants: [{namespaces: [a], roles: [r], hosts: ['a:1']}]", "no scheme or port"),
    ],
)
def test_a_bad_file_is_refused_with_the_fix(load, text, message):
    with pytest.raises(PolicyError, match=message):
        load(text)


def test_the_documented_policy_loads(load):
    page = (Path(__file__).parents[2] / "docs" / "concepts" / "security.md").read_text()
    assert len(load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]).grants) == 4
