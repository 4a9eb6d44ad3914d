"""What KEDA allowed any object, and jobtide only with a grant or with `allowedHosts`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from jobtide.api.authentication import (
    PARAMETER_LISTS,
    AuthenticationSpec,
    HashiCorpVault,
    PodIdentity,
)
from jobtide.api.groups import JOBTIDE, KEDA
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker
from jobtide.manifests.files import Document
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import entries
from jobtide.tools.migrate.change import Change
from jobtide.tools.validate.hosts import HostUse, host_problems, lines_to_add
from jobtide.tools.validate.inventory import Inventory
from jobtide.triggers.check import named_hosts

_CLUSTER_KIND = "ClusterTriggerAuthentication"
_POLICY = "a grant in the operator's --policy file (see docs/concepts/security.md)"
UNSEEN = f"if it uses pod identity, awsRoleArn or the operator's Vault token, it needs {_POLICY}"
_AUDIENCE = (
    "these tokens are now for the audience jobtide.sh, not the API server's; have the server accept"
    f" that audience, or add {_POLICY}, with identities: [kubernetes] and the server under hosts"
)


def authentication_grants(spec: AuthenticationSpec) -> Iterator[Problem]:
    stores = {
        "azureKeyVault": spec.azure_key_vault,
        "gcpSecretManager": spec.gcp_secret_manager,
        "awsSecretManager": spec.aws_secret_manager,
    }
    yield from _identity_grants("spec.podIdentity", spec.pod_identity)
    for key, store in stores.items():
        if store:
            yield from _identity_grants(f"spec.{key}.podIdentity", store.pod_identity)
    if spec.bound_service_account_token:
        yield Problem("spec.boundServiceAccountToken", _AUDIENCE)
    if vault := spec.hashi_corp_vault:
        yield from _vault_grants("spec.hashiCorpVault", vault)
    for field, entry in entries(msgspec.to_builtins(spec), "spec", *PARAMETER_LISTS):
        if entry["parameter"] == "awsRoleArn":
            yield _role(field, "awsRoleArn", "that role under roles")


def trigger_grants(trigger: TriggerSpec) -> Iterator[Problem]:
    path, metadata = f"{trigger.field}.metadata", trigger.metadata
    if metadata.get("identityOwner") == "operator":
        yield _role(f"{path}.identityOwner", "the operator's identity", "identities: [aws]")
    if metadata.get("credentialsFromEnvFile"):
        yield _need(f"{path}.credentialsFromEnvFile", "the operator's file", "its path under files")


def _identity_grants(field: str, identity: PodIdentity | None) -> Iterator[Problem]:
    if not identity or identity.provider == "none":
        return
    cloud = identity.provider.partition("-")[0]
    if role := {"aws": identity.role_arn, "azure-workload": identity.identity_id}.get(
        identity.provider
    ):
        entry = f"roles: [{role!r}]"
    elif identity.provider == "aws-eks" or (cloud, identity.identity_owner) == ("aws", "workload"):
        entry = "the role of the Job's ServiceAccount under roles"
    else:
        entry = f"identities: [{cloud}]"
    yield _role(field, "pod identity", entry)


def _vault_grants(field: str, vault: HashiCorpVault) -> Iterator[Problem]:
    given = vault.credential
    if vault.authentication == "token":
        if not (given and given.token):
            yield _need(field, "the operator's VAULT_TOKEN", "identities: [vault]")
    elif given and given.service_account_name:
        yield Problem(f"{field}.credential.serviceAccountName", _AUDIENCE)
    else:
        entry = "the token's path under files; or set credential.serviceAccountName"
        yield _need(field, "a login with the operator's ServiceAccount token", entry)


def _role(field: str, what: str, entry: str) -> Problem:
    return _need(field, what, f"{entry}; your cloud must also trust jobtide's ServiceAccount")


def _need(field: str, what: str, entry: str) -> Problem:
    return Problem(field, f"{what} needs {_POLICY}, with {entry}")


def tell_hosts(changes: Sequence[Change]) -> None:
    """`changes` has every object in the files, since a host may be in a Secret."""
    after = {Document(c.manifest, c.document.source, c.document.node): c for c in changes}
    inventory = Inventory(after, "")
    triggers = [(document, t) for document, c in after.items() if c.edits for t in c.triggers]
    for document, problem, _ in host_problems(triggers, inventory):
        after[document].tell(problem.field, problem.message, "warning")

    used: set[Document] = set()
    absent: defaultdict[str, HostUse] = defaultdict(HostUse)
    first_users: dict[str, tuple[Change, str]] = {}
    for user, trigger in triggers:
        if not (ref := trigger.auth):
            continue
        if found := inventory.authentication(user, ref):
            used.add(found)
        elif ref.kind == _CLUSTER_KIND and not inventory.has_authentication(user, ref):
            first_users.setdefault(ref.name, (after[user], f"{trigger.field}.authenticationRef"))
            absent[ref.name].add(trigger, named_hosts(trigger, ()) or ())
    for name, (change, field) in first_users.items():
        listed = sorted(absent[name].hosts) or ["HOST"]
        message = (
            f"{name} is not in these files. Unless it names the host itself or holds no values,"
            f" give it {lines_to_add(JOBTIDE.name, listed)}, or under {KEDA.name}"
            f" {lines_to_add(KEDA.name, listed)}{absent[name].advice}"
        )
        change.tell(field, message, "warning")
    for document, change in after.items():
        if change.edits and document.kind == _CLUSTER_KIND and document not in used:
            spec = Checker().convert(document.manifest.get("spec"), AuthenticationSpec, "")
            if spec and spec.shares_values and spec.allowed_hosts is None:
                message = (
                    "these files do not show who uses it. For the hosts that its users name, add"
                    f" {lines_to_add(JOBTIDE.name, ['HOST'])}"
                )
                change.tell("spec", message, "warning")
