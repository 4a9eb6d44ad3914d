"""The result of a Kusto query, from Log Analytics or from Data Explorer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated, ClassVar

import msgspec
from yarl import URL

from jobtide.scalers.azure import entra
from jobtide.scalers.azure.entra import EntraQuery, EntraSettings
from jobtide.scalers.common.paths import url_below
from jobtide.triggers import A, Activation, E, Key, M, Problem, Target, TriggerError
from jobtide.triggers.settings import Duration

_BAD_QUERY = Problem("query", "check it in the portal")
_KUSTO_AUDIENCE = re.compile(r"https://kusto\.(dev\.)?kusto\.[a-z.]+")


class _KustoSettings(EntraSettings, frozen=True, kw_only=True):
    query: Annotated[str, Key("It must give one row, whose first column is a number.")]
    threshold: Annotated[Target, Key("How much of the result one Job takes.")]
    activation_threshold: Activation = 0


def _number(types: Sequence[str], rows: Sequence[object]) -> float:
    """From the types of a table's columns, and its rows."""
    if len(rows) != 1:
        fix = "end it with summarize, or with count"
        raise TriggerError(f"the query gave {len(rows)} rows, not one; {fix}")
    if not types or types[0] not in ("int", "long", "real"):
        raise TriggerError("its first column must be an int, a long or a real", key="query")
    match rows[0]:
        case [int(value) | float(value), *_] if value >= 0:
            return float(value)
    raise TriggerError("the query's result is null, negative or not a number")


def _partial() -> TriggerError:
    return TriggerError("the query failed, or was answered only in part")


class LogAnalyticsSettings(_KustoSettings, frozen=True, kw_only=True):
    service = "log_analytics_endpoint"
    in_path = ("workspace_id",)

    workspace_id: Annotated[str, Key("The workspace's ID, also called its customerId.", A, M, E)]
    timeout: Annotated[
        Duration | None, Key("For the query. By default, the policy's timeoutSeconds.")
    ] = None
    url: Annotated[
        str, Key("For the cloud Private: the API's URL.", name="logAnalyticsResourceURL")
    ] = ""
    tenant_id: Annotated[str, Key(entra.TENANT, A, M, E)] = ""
    client_id: Annotated[str, Key(entra.CLIENT, A, M, E)] = ""
    client_secret: Annotated[str, Key(entra.SECRET, A, M, E, secret=True)] = ""


class _Column(msgspec.Struct):
    type: str


class _Table(msgspec.Struct):
    columns: tuple[_Column, ...]
    rows: tuple[object, ...]


class _Results(msgspec.Struct):
    tables: tuple[_Table, ...]
    error: object = None


class AzureLogAnalytics(EntraQuery[LogAnalyticsSettings]):
    """Reads the result of a query on a workspace."""

    settings_type = LogAnalyticsSettings
    scaler_name = "azureLogAnalyticsScaler"
    metric_format = "azure-log-analytics-{workspace_id}"
    role = "the role Log Analytics Reader"
    advice: ClassVar = {400: _BAD_QUERY, 404: Problem("workspaceId", "use the workspace's GUID")}
    # One identity may ask 200 times in 30 s.
    min_interval_s = 5.0
    # The usual time that a record takes to arrive, at most.
    stale_s = 180.0

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + (self.settings.timeout or 0)

    async def query(self) -> float:
        settings = self.settings
        url = url_below(settings.api, "v1", "workspaces", settings.workspace_id, "query")
        body = {"query": settings.query}
        found = await self.fetch(
            _Results, url, method="POST", json=body, timeout_s=settings.timeout
        )
        if found.error:
            raise _partial()
        if len(found.tables) != 1:
            raise TriggerError(f"gives {len(found.tables)} tables; ask for one", key="query")
        [table] = found.tables
        return _number([column.type for column in table.columns], table.rows)


class DataExplorerSettings(_KustoSettings, frozen=True, kw_only=True):
    url: Annotated[str, Key("Such as https://NAME.REGION.kusto.windows.net.", name="endpoint")]
    database_name: Annotated[str, Key("The database.")]
    tenant_id: Annotated[str, Key(entra.TENANT, M, A, E)] = ""
    client_id: Annotated[str, Key(entra.CLIENT, M, A, E)] = ""
    client_secret: Annotated[str, Key(entra.SECRET, A, E, secret=True)] = ""


class _Login(msgspec.Struct):
    resource: str = msgspec.field(name="KustoServiceResourceId", default="")
    needs_mfa: bool = msgspec.field(name="LoginMfaRequired", default=False)


class _Metadata(msgspec.Struct):
    login: _Login | None = msgspec.field(name="AzureAD", default=None)


class _FrameColumn(msgspec.Struct, rename="pascal"):
    column_type: str


class _Frame(msgspec.Struct, rename="pascal"):
    frame_type: str
    table_kind: str = ""
    columns: tuple[_FrameColumn, ...] = ()
    rows: tuple[object, ...] = ()
    has_errors: bool = False
    cancelled: bool = False


class AzureDataExplorer(EntraQuery[DataExplorerSettings]):
    """Reads the result of a query on a database."""

    settings_type = DataExplorerSettings
    scaler_name = "azureDataExplorerScaler"
    metric_format = "azure-data-explorer-{database_name}"
    role = "the database's role Viewer"
    advice: ClassVar = {400: Problem("query", "check it, and databaseName")}
    min_interval_s = 5.0
    # The default batching policy holds new rows back for this long.
    stale_s = 300.0

    async def audience(self) -> str:
        """The cluster names it. Were any name taken, it could ask for another service's token."""
        origin = URL(self.settings.api).origin()
        reply = await self.context.http.request(
            "GET", origin / "v1/rest/auth/metadata", tls=self._tls, check=False
        )
        tells = reply.status != 404 and reply.check().body
        login = reply.json(_Metadata).login if tells else None
        if not (login and _KUSTO_AUDIENCE.fullmatch(login.resource)):
            return str(origin)
        return (
            login.resource.replace(".kusto.", ".kustomfa.") if login.needs_mfa else login.resource
        )

    async def query(self) -> float:
        settings = self.settings
        properties = {"Options": {"request_readonly": True}}
        body = {"db": settings.database_name, "csl": settings.query, "properties": properties}
        url, headers = f"{settings.api}/v2/rest/query", {"Accept": "application/json"}
        frames = await self.fetch(list[_Frame], url, method="POST", json=body, headers=headers)
        # The status is sent before the query has ended, so only the last frame tells the outcome.
        end = frames[-1] if frames else None
        if not end or end.frame_type != "DataSetCompletion" or end.has_errors or end.cancelled:
            raise _partial()
        for table in frames:
            if table.table_kind == "PrimaryResult":
                return _number([column.column_type for column in table.columns], table.rows)
        raise TriggerError("gives no table", key="query")
