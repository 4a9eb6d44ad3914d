"""The spec of a TriggerAuthentication or ClusterTriggerAuthentication."""

from __future__ import annotations

from typing import Annotated, Literal
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, field

_STORES = ("hashiCorpVault", "azureKeyVault", "gcpSecretManager", "awsSecretManager")
_LISTS = ("env", "configMapTargetRef", "secretTargetRef", "boundServiceAccountToken")
PARAMETER_LISTS = (*_LISTS, *(f"{store}.secrets" for store in _STORES))
"""The lists in a spec whose entries each give one `parameter`."""


class _Part(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class KeyRef(_Part, frozen=True):
    name: str
    key: str


class ValueFrom(_Part, frozen=True):
    secret_key_ref: KeyRef


class SecretValue(_Part, frozen=True):
    value_from: ValueFrom


class TargetRef(_Part, frozen=True):
    parameter: str
    name: str
    key: str


class EnvRef(_Part, frozen=True):
    parameter: str
    name: str
    container_name: Annotated[str, Meta(description="By default, the first container.")] = ""


class BoundToken(_Part, frozen=True):
    parameter: str
    service_account_name: str


class PodIdentity(_Part, frozen=True):
    provider: Literal["none", "aws", "aws-eks", "azure-workload", "gcp"]
    identity_id: Annotated[str, Meta(description="Azure: the client ID to sign in as.")] = ""
    identity_tenant_id: str = ""
    identity_authority_host: str = ""
    role_arn: Annotated[str, Meta(description="AWS: the role to assume.")] = ""
    external_id: str = field(default="", name="externalID")
    identity_owner: Annotated[
        Literal["keda", "workload"] | None,
        Meta(description="AWS: `workload` assumes the role of the Job's ServiceAccount."),
    ] = None


class VaultCredential(_Part, frozen=True):
    token: str = ""
    service_account: Annotated[str, Meta(description="A token file on the operator.")] = ""
    service_account_name: Annotated[
        str, Meta(description="A ServiceAccount in the ScaledJob's namespace.")
    ] = ""


class PkiData(_Part, frozen=True):
    common_name: str = ""
    alt_names: str = ""
    ip_sans: str = ""
    uri_sans: str = ""
    other_sans: str = ""
    ttl: str = ""
    format: str = ""


class VaultSecret(_Part, frozen=True):
    parameter: str
    path: str
    key: str
    type: Literal["", "secret", "secretV2", "pki"] = ""
    pki_data: PkiData | None = None


class HashiCorpVault(_Part, frozen=True):
    address: str
    authentication: Literal["token", "kubernetes"]
    secrets: tuple[VaultSecret, ...]
    namespace: str = ""
    credential: VaultCredential | None = None
    role: str = ""
    mount: str = ""


class AzureSecret(_Part, frozen=True):
    parameter: str
    name: str
    version: str = ""


class AzureCredentials(_Part, frozen=True):
    client_id: str
    tenant_id: str
    client_secret: SecretValue


class AzureCloud(_Part, frozen=True):
    type: str
    key_vault_resource_url: str = field(default="", name="keyVaultResourceURL")
    active_directory_endpoint: str = ""


class AzureKeyVault(_Part, frozen=True):
    vault_uri: str
    secrets: tuple[AzureSecret, ...]
    credentials: AzureCredentials | None = None
    pod_identity: PodIdentity | None = None
    cloud: AzureCloud | None = None


class GcpSecret(_Part, frozen=True):
    parameter: str
    id: str
    version: str = ""


class GcpCredentials(_Part, frozen=True):
    client_secret: SecretValue


class GcpSecretManager(_Part, frozen=True):
    secrets: tuple[GcpSecret, ...]
    credentials: GcpCredentials | None = None
    pod_identity: PodIdentity | None = None


class AwsSecret(_Part, frozen=True):
    parameter: str
    name: str
    version_id: str = ""
    version_stage: str = ""
    secret_key: Annotated[str, Meta(description="Take this key of a JSON secret.")] = ""


class AwsCredentials(_Part, frozen=True):
    access_key: SecretValue
    access_secret_key: SecretValue
    access_token: SecretValue | None = None


class AwsSecretManager(_Part, frozen=True):
    secrets: tuple[AwsSecret, ...]
    credentials: AwsCredentials | None = None
    pod_identity: PodIdentity | None = None
    region: str = ""


class OAuth2(_Part, frozen=True):
    client_id: str
    token_url: str
    type: Literal["clientCredentials"] = "clientCredentials"
    client_secret: SecretValue | None = None
    scopes: tuple[str, ...] = ()
    token_url_params: dict[str, str] = {}

    def parameters(self) -> dict[str, str | SecretValue]:
        values: dict[str, str | SecretValue | None] = {
            "oauthTokenURI": self.token_url,
            "clientID": self.client_id,
            "clientSecret": self.client_secret,
            "scopes": ",".join(self.scopes),
            "endpointParams": urlencode(sorted(self.token_url_params.items())),
        }
        return {name: value for name, value in values.items() if value}


class AuthenticationSpec(_Part, frozen=True):
    """Where a trigger's credentials come from."""

    pod_identity: Annotated[
        PodIdentity | None,
        Meta(description="Use the operator's cloud identity, if its policy grants that."),
    ] = None
    env: Annotated[
        tuple[EnvRef, ...], Meta(description="Parameters from the Job's environment.")
    ] = ()
    file_path: Annotated[
        str,
        Meta(description="Cluster kind only: a JSON file that replaces all other parameters."),
    ] = ""
    config_map_target_ref: Annotated[
        tuple[TargetRef, ...], Meta(description="Parameters from ConfigMaps.")
    ] = ()
    secret_target_ref: Annotated[
        tuple[TargetRef, ...], Meta(description="Parameters from Secrets.")
    ] = ()
    hashi_corp_vault: HashiCorpVault | None = None
    azure_key_vault: AzureKeyVault | None = None
    gcp_secret_manager: GcpSecretManager | None = None
    aws_secret_manager: AwsSecretManager | None = None
    bound_service_account_token: Annotated[
        tuple[BoundToken, ...], Meta(description="Parameters that are ServiceAccount tokens.")
    ] = ()
    oauth2: OAuth2 | None = None
    allowed_namespaces: Annotated[
        tuple[str, ...] | None,
        Meta(description="Patterns for the namespaces that may use this object. Unset: all."),
    ] = None
    allowed_hosts: Annotated[
        tuple[str, ...] | None,
        Meta(
            description="Patterns for the hosts that its credentials may go to. Unset: all, but"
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
