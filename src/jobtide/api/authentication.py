"""The spec of a TriggerAuthentication or ClusterTriggerAuthentication."""

from __future__ import annotations

from typing import Annotated, Literal
from urllib.parse import urlencode

import msgspec
from msgspec import field

from jobtide.manifests.shapes import Fields, doc

_STORES = ("hashiCorpVault", "azureKeyVault", "gcpSecretManager", "awsSecretManager")
_LISTS = ("env", "configMapTargetRef", "secretTargetRef", "boundServiceAccountToken")
PARAMETER_LISTS = (*_LISTS, *(f"{store}.secrets" for store in _STORES))
"""The lists in a spec whose entries each give one `parameter`."""


class KeyRef(Fields, frozen=True):
    name: str
    key: str


class ValueFrom(Fields, frozen=True):
    secret_key_ref: KeyRef


class SecretValue(Fields, frozen=True):
    value_from: ValueFrom


class TargetRef(Fields, frozen=True):
    parameter: str
    name: str
    key: str


class EnvRef(Fields, frozen=True):
    parameter: str
    name: str
    container_name: Annotated[str, doc("By default, the first container.")] = ""


class BoundToken(Fields, frozen=True):
    parameter: str
    service_account_name: str


class PodIdentity(Fields, frozen=True):
    provider: Literal["none", "aws", "aws-eks", "azure-workload", "gcp"]
    identity_id: Annotated[str, doc("Azure: the client ID to sign in as.")] = ""
    identity_tenant_id: str = ""
    identity_authority_host: str = ""
    role_arn: Annotated[str, doc("AWS: the role to assume.")] = ""
    external_id: str = field(default="", name="externalID")
    identity_owner: Annotated[
        Literal["keda", "workload"] | None,
        doc("AWS: `workload` assumes the role of the Job's ServiceAccount."),
    ] = None


class VaultCredential(Fields, frozen=True):
    token: str = ""
    service_account: Annotated[str, doc("A token file on the operator.")] = ""
    service_account_name: Annotated[str, doc("A ServiceAccount in the ScaledJob's namespace.")] = ""


class PkiData(Fields, frozen=True):
    common_name: str = ""
    alt_names: str = ""
    ip_sans: str = ""
    uri_sans: str = ""
    other_sans: str = ""
    ttl: str = ""
    format: str = ""


class VaultSecret(Fields, frozen=True):
    parameter: str
    path: str
    key: str
    type: Literal["", "secret", "secretV2", "pki"] = ""
    pki_data: PkiData | None = None


class HashiCorpVault(Fields, frozen=True):
    address: str
    authentication: Literal["token", "kubernetes"]
    secrets: tuple[VaultSecret, ...]
    namespace: str = ""
    credential: VaultCredential | None = None
    role: str = ""
    mount: str = ""


class AzureSecret(Fields, frozen=True):
    parameter: str
    name: str
    version: str = ""


class AzureCredentials(Fields, frozen=True):
    client_id: str
    tenant_id: str
    client_secret: SecretValue


class AzureCloud(Fields, frozen=True):
    type: str
    key_vault_resource_url: str = field(default="", name="keyVaultResourceURL")
    active_directory_endpoint: str = ""


class AzureKeyVault(Fields, frozen=True):
    vault_uri: str
    secrets: tuple[AzureSecret, ...]
    credentials: AzureCredentials | None = None
    pod_identity: PodIdentity | None = None
    cloud: AzureCloud | None = None


class GcpSecret(Fields, frozen=True):
    parameter: str
    id: str
    version: str = ""


class GcpCredentials(Fields, frozen=True):
    client_secret: SecretValue


class GcpSecretManager(Fields, frozen=True):
    secrets: tuple[GcpSecret, ...]
    credentials: GcpCredentials | None = None
    pod_identity: PodIdentity | None = None


class AwsSecret(Fields, frozen=True):
    parameter: str
    name: str
    version_id: str = ""
    version_stage: str = ""
    secret_key: Annotated[str, doc("Take this key of a JSON secret.")] = ""


class AwsCredentials(Fields, frozen=True):
    access_key: SecretValue
    access_secret_key: SecretValue
    access_token: SecretValue | None = None


class AwsSecretManager(Fields, frozen=True):
    secrets: tuple[AwsSecret, ...]
    credentials: AwsCredentials | None = None
    pod_identity: PodIdentity | None = None
    region: str = ""


class OAuth2(Fields, frozen=True):
    client_id: str
    token_url: str
    type: Literal["clientCredentials"] = "clientCredentials"
    client_secret: SecretValue | None = None
    scopes: tuple[str, ...] = ()
    token_url_params: dict[str, str] = field(default_factory=dict)

    def parameters(self) -> dict[str, str | SecretValue]:
        values: dict[str, str | SecretValue | None] = {
            "oauthTokenURI": self.token_url,
            "clientID": self.client_id,
            "clientSecret": self.client_secret,
            "scopes": ",".join(self.scopes),
            "endpointParams": urlencode(sorted(self.token_url_params.items())),
        }
        return {name: value for name, value in values.items() if value}


class AuthenticationSpec(Fields, frozen=True):
    """Where a trigger's credentials come from."""

    pod_identity: Annotated[
        PodIdentity | None, doc("Use the operator's cloud identity, if its policy grants that.")
    ] = None
    env: Annotated[tuple[EnvRef, ...], doc("Parameters from the Job's environment.")] = ()
    file_path: Annotated[
        str, doc("Cluster kind only: a JSON file that replaces all other parameters.")
    ] = ""
    config_map_target_ref: Annotated[tuple[TargetRef, ...], doc("Parameters from ConfigMaps.")] = ()
    secret_target_ref: Annotated[tuple[TargetRef, ...], doc("Parameters from Secrets.")] = ()
    hashi_corp_vault: HashiCorpVault | None = None
    azure_key_vault: AzureKeyVault | None = None
    gcp_secret_manager: GcpSecretManager | None = None
    aws_secret_manager: AwsSecretManager | None = None
    bound_service_account_token: Annotated[
        tuple[BoundToken, ...], doc("Parameters that are ServiceAccount tokens.")
    ] = ()
    oauth2: OAuth2 | None = None
    allowed_namespaces: Annotated[
        tuple[str, ...] | None,
        doc("Patterns for the namespaces that may use this object. Unset: all."),
    ] = None
    allowed_hosts: Annotated[
        tuple[str, ...] | None,
        doc(
            "Patterns for the hosts that its credentials may go to. Unset: all, but"
            " for the cluster kind only those that it names itself or that the policy grants."
        ),
    ] = None

    @property
    def shares_values(self) -> bool:
        """Whether it holds values of its own. The worker's variables and identities are not."""
        refs = (
            self.config_map_target_ref,
            self.secret_target_ref,
            self.bound_service_account_token,
        )
        return any((self.file_path, self.oauth2, *refs, *self._stores))

    @property
    def _stores(self) -> list[HashiCorpVault | AzureKeyVault | GcpSecretManager | AwsSecretManager]:
        clouds = (self.azure_key_vault, self.gcp_secret_manager, self.aws_secret_manager)
        return [store for store in (self.hashi_corp_vault, *clouds) if store]

    @property
    def longest_list(self) -> int:
        lists = (*msgspec.structs.astuple(self), *(store.secrets for store in self._stores))
        return max(len(entries) for entries in lists if isinstance(entries, tuple))

    def parameters(self) -> frozenset[str]:
        """The names of its own values, so none from `env`. A `filePath` may give any besides."""
        refs = (*self.config_map_target_ref, *self.secret_target_ref)
        return frozenset(
            [ref.parameter for ref in refs]
            + [token.parameter for token in self.bound_service_account_token]
            + [secret.parameter for store in self._stores for secret in store.secrets]
            + list(self.oauth2.parameters() if self.oauth2 else ())
        )
