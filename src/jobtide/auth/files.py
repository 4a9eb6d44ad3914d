"""Files on the operator: `filePath`, and tokens and keys that the policy grants."""

from __future__ import annotations

import asyncio
from pathlib import Path

import msgspec

from jobtide.auth.cache import CacheHandle, Fetched
from jobtide.auth.credentials import AuthError
from jobtide.auth.tenant import Tenant
from jobtide.manifests.text import TextError, decode

_LARGEST_FILE = 2**20


async def read_file(path: str | Path) -> str:
    return await asyncio.to_thread(_read, Path(path))


async def file_parameter(handle: CacheHandle, tenant: Tenant, path: str, name: str) -> str:
    if not tenant.cluster_authentication:
        raise AuthError("only a ClusterTriggerAuthentication may have it")
    if not tenant.policy.file_path_root:
        raise AuthError("an administrator can allow it with --filepath-auth-root-path")
    return await handle.get(_fetch_parameter, path, name)


async def _fetch_parameter(handle: CacheHandle, path: str, name: str) -> Fetched[str]:
    policy = handle.cache.policy
    root = Path(policy.file_path_root).resolve()
    file = (root / path).resolve()
    if Path(path).is_absolute() or ".." in Path(path).parts or not file.is_relative_to(root):
        raise AuthError(f"{path!r} must be relative to --filepath-auth-root-path, and stay in it")
    try:
        values = msgspec.json.decode(await read_file(file), type=dict[str, str])
    except (msgspec.DecodeError, ValueError):
        raise AuthError(f"{path!r} is not a JSON object of strings") from None
    return Fetched(values.get(name, ""), refresh_s=policy.refresh_s)


def _read(path: Path) -> str:
    try:
        # A pipe or a device could hold this thread for ever.
        if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
            raise AuthError(f"the operator has no file {str(path)!r} of at most 1 MiB")
        return decode(path.read_bytes()).strip()
    except TextError as error:
        raise AuthError(f"the operator cannot read {str(path)!r}: {error}") from None
    except OSError as error:
        raise AuthError(f"the operator cannot read {str(path)!r}: {error.strerror}") from None
