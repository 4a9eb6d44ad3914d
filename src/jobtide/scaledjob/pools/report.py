"""How a pool stands, for its status and the metrics."""

from __future__ import annotations

import msgspec

from jobtide.api.jobpool import MemberStatus


class PoolReport(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    max_jobs: int
    used: int
    members: tuple[MemberStatus, ...]
    """Those with the largest shares first."""
