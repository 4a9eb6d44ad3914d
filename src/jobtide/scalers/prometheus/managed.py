"""Signing in to the Prometheus services of AWS, Azure and Google Cloud."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Annotated

from jobtide.auth.clouds import azure_environment, own_aws_region
from jobtide.auth.credentials import Credentials
from jobtide.scalers.common.aws import AwsCredentialSettings, region_problems, signed_headers
from jobtide.scalers.common.azure import CloudName, cloud_problems, is_private, refuse
from jobtide.scalers.common.gcp import GcpCredentialSettings
from jobtide.triggers import A, Context, Key, M, Problem, Settings, TriggerError
from jobtide.triggers.urls import host_of

_GOOGLE_SCOPE = "https://www.googleapis.com/auth/monitoring.read"


class ManagedPrometheus(Settings, frozen=True, kw_only=True):
    aws_region: Annotated[
        str, Key("With no authModes: sign for AWS. By default, the operator's AWS_REGION.", M, A)
    ] = ""
    cloud: CloudName = "AzurePublicCloud"
    azure_scope: Annotated[
        str,
        Key("For the cloud Private: the token's scope.", name="azureManagedPrometheusResourceURL"),
    ] = ""
    google_key: Annotated[
        str,
        Key("A Google service account key.", A, name="GoogleApplicationCredentials", secret=True),
    ] = ""
    aws: AwsCredentialSettings
    gcp: GcpCredentialSettings

    def problems(self) -> Iterator[Problem]:
        if self.aws_region:
            yield from region_problems(self.aws_region)

    def warnings(self) -> Iterator[Problem]:
        """These are errors only with Azure's pod identity."""
        return cloud_problems(self.cloud, "azureManagedPrometheusResourceURL", self.azure_scope)

    def unused(self, given: Set[str]) -> Iterable[str]:
        return ("GoogleApplicationCredentials",) if "awsRegion" in given else ()

    async def sign(self, context: Context, url: str, headers: Mapping[str, str]) -> dict[str, str]:
        """`headers` for a GET of `url`, with more if a cloud's credentials are given."""
        credentials, host = context.credentials, host_of(url)
        if region := self.aws_region or await self._default_region(credentials):
            keys = await credentials.aws_keys(region, host=host)
            try:
                # The thread is for the first import.
                request = (keys, "aps", region, "GET", url, headers)
                return await asyncio.to_thread(signed_headers, *request)
            except ImportError:
                fix = "needs botocore; pip install 'jobtide[aws]'"
                raise TriggerError(fix, key="awsRegion") from None
        identity = await credentials.pod_identity()
        if identity == "aws":
            fix = "is required with AWS's pod identity, unless the operator has AWS_REGION"
            raise TriggerError(fix, key="awsRegion")
        if identity == "azure":
            token = await credentials.azure_token(self._azure_scope(), host=host)
        elif identity == "gcp" or self._has_google_key:
            token = await credentials.gcp_token(_GOOGLE_SCOPE, host=host)
        else:
            return dict(headers)
        return {**headers, "Authorization": f"Bearer {token}"}

    @property
    def _has_google_key(self) -> bool:
        return bool(self.google_key) or self.gcp != GcpCredentialSettings()

    async def _default_region(self, credentials: Credentials) -> str:
        """The operator's, if the credentials are for AWS."""
        if not (region := own_aws_region()):
            return ""
        if identity := await credentials.pod_identity():
            return region if identity == "aws" else ""
        if self._has_google_key:
            return ""
        given = [await credentials.parameter(name) for name in ("awsRoleArn", "awsSecretAccessKey")]
        return region if any(given) or self.aws != AwsCredentialSettings() else ""

    def _azure_scope(self) -> str:
        refuse(self.warnings())
        if is_private(self.cloud):
            return self.azure_scope
        if resource := azure_environment(self.cloud).prometheus_resource:
            return f"{resource}/.default"
        fix = "use Private, with azureManagedPrometheusResourceURL"
        raise TriggerError(f"has no managed Prometheus; {fix}", key="cloud")
