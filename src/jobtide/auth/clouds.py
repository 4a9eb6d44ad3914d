"""The names and domains of AWS's partitions and Azure's clouds, for `triggers` and `auth` alike."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

import msgspec

from jobtide.auth.credentials import AuthError

# By the start of a region's name. Offline checks run without botocore, so a test holds this
# table to botocore's data instead.
_AWS_DOMAINS = {
    "cn": "amazonaws.com.cn",
    "eusc-de": "amazonaws.eu",
    "us-iso": "c2s.ic.gov",
    "us-isob": "sc2s.sgov.gov",
    "eu-isoe": "cloud.adc-e.uk",
    "us-isof": "csp.hci.ic.gov",
}


def is_aws_region(region: str) -> bool:
    """Whether it is safe in a host's name: `sqs.s3.amazonaws.com` would be somebody's bucket."""
    return bool(re.fullmatch(r"[a-z]{2,4}(-[a-z]+){1,3}-[0-9]{1,2}", region))


def aws_host(service: str, region: str) -> str:
    return f"{service}.{region}.{_AWS_DOMAINS.get(region.rsplit('-', 2)[0], 'amazonaws.com')}"


def own_aws_region() -> str:
    """The operator's, or empty."""
    return os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or ""


class AzureEnvironment(msgspec.Struct, frozen=True, rename="camel"):
    """One of Azure's clouds, in the form of an Azure Stack's environment file."""

    active_directory_endpoint: str = ""
    key_vault_endpoint: str = ""
    storage_endpoint_suffix: str = ""
    service_bus_endpoint_suffix: str = ""
    prometheus_resource: str = ""
    resource_manager_endpoint: str = ""
    log_analytics_endpoint: str = ""
    app_insights_endpoint: str = ""


AZURE_PUBLIC = AzureEnvironment(
    "https://login.microsoftonline.com",
    "https://vault.azure.net",
    "core.windows.net",
    "servicebus.windows.net",
    "https://prometheus.monitor.azure.com",
    "https://management.azure.com",
    "https://api.loganalytics.io",
    "https://api.applicationinsights.io",
)
_AZURE_GOVERNMENT = AzureEnvironment(
    "https://login.microsoftonline.us",
    "https://vault.usgovcloudapi.net",
    "core.usgovcloudapi.net",
    "servicebus.usgovcloudapi.net",
    "https://prometheus.monitor.azure.us",
    "https://management.usgovcloudapi.net",
    "https://api.loganalytics.us",
    "https://api.applicationinsights.us",
)
AZURE_CLOUDS = {
    "azurecloud": AZURE_PUBLIC,
    "azurepubliccloud": AZURE_PUBLIC,
    "azureusgovernment": _AZURE_GOVERNMENT,
    "azureusgovernmentcloud": _AZURE_GOVERNMENT,
    "azurechinacloud": AzureEnvironment(
        "https://login.chinacloudapi.cn",
        "https://vault.azure.cn",
        "core.chinacloudapi.cn",
        "servicebus.chinacloudapi.cn",
        "https://prometheus.monitor.azure.cn",
        "https://management.chinacloudapi.cn",
        "https://api.loganalytics.azure.cn",
        "https://api.applicationinsights.azure.cn",
    ),
    "azuregermancloud": AzureEnvironment(
        "https://login.microsoftonline.de",
        "https://vault.microsoftazure.de",
        "core.cloudapi.de",
        "servicebus.cloudapi.de",
    ),
}
AZURE_CLOUD_NAMES = (
    "AzurePublicCloud (or AzureCloud), AzureUSGovernmentCloud (or AzureUSGovernment),"
    " AzureChinaCloud, AzureGermanCloud, AzureStackCloud or Private"
)


def own_azure_authority() -> str:
    """Where the operator's own identity signs in."""
    return os.getenv("AZURE_AUTHORITY_HOST") or AZURE_PUBLIC.active_directory_endpoint


def is_azure_cloud(name: str) -> bool:
    return name.lower() in (*AZURE_CLOUDS, "azurestackcloud", "private")


def azure_environment(name: str) -> AzureEnvironment:
    """For any name that `is_azure_cloud` but Private, whose addresses the manifest gives."""
    return AZURE_CLOUDS.get(name.lower()) or _stack(os.getenv("AZURE_ENVIRONMENT_FILEPATH", ""))


@functools.cache
def _stack(path: str) -> AzureEnvironment:
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=AzureEnvironment)
    except (OSError, msgspec.DecodeError):
        raise AuthError(
            "the cloud AzureStackCloud needs the operator's variable AZURE_ENVIRONMENT_FILEPATH to"
            " name its environment file, in JSON"
        ) from None
