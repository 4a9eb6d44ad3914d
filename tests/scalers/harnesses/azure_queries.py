"""Stand-ins for Microsoft Entra and the query APIs that take its tokens, on one HTTPS port."""

import base64
import json
import re
from datetime import UTC, datetime, timedelta
from typing import ClassVar
from urllib.parse import unquote_plus
from weakref import WeakValueDictionary

from aiohttp import web

from tests.scalers.stand_in import StandIn

TENANT, CLIENT, SECRET = "11111111-2222-3333-4444-555555555555", "a-client", "se~cret+/=&"
KUSTO = "https://kusto.kusto.windows.net"


def trust(patch, authority):
    """Makes it the system's only authority."""
    patch.setenv("SSL_CERT_FILE", str(authority.ca_file))
    patch.setattr("jobtide.net.tls._contexts", WeakValueDictionary())


def refusal(status, code):
    return web.json_response({"error": {"code": code, "message": "planted"}}, status=status)


class Entra(StandIn):
    server = "authority"
    includes_held = None
    value = 0
    url_key: ClassVar[str]
    login_keys: ClassVar = ("clientId", "clientSecret")

    async def start(self):
        await super().start()
        trust(self.patch, self.server)
        self.wrong_password = {self.login_keys[1]: "not-the-secret"}
        self.scopes = {}
        """Of each token that was issued."""

    async def listen(self, tls=None):
        return await super().listen(self.server.server_context())

    def metadata(self, port):
        url = f"https://127.0.0.1:{port}/"
        place = {"cloud": "Private", self.url_key: url, "activeDirectoryEndpoint": url}
        return place | {"tenantId": TENANT} | self.keys()

    def parameters(self, port):
        return dict(zip(self.login_keys, (CLIENT, SECRET), strict=True))

    async def add(self, n):
        self.value += n

    def audiences(self, request):
        return [f"https://{request.host}"]

    async def answer(self, request):
        if request.path.endswith("/oauth2/v2.0/token"):
            return await self.token(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        scopes = [f"{audience}/.default" for audience in self.audiences(request)]
        if token != "a-token" and self.scopes.get(token) not in scopes:
            return refusal(401, "InvalidAuthenticationToken")
        return await self.document(request)

    async def token(self, request):
        form = await request.post()
        client = (form.get("client_id"), form.get("client_secret"))
        if header := request.headers.get("Authorization"):
            pair = base64.b64decode(header.removeprefix("Basic ")).decode()
            client = tuple(map(unquote_plus, pair.split(":")))
        asked = (request.path.split("/")[1], form["grant_type"], client)
        if asked != (TENANT, "client_credentials", (CLIENT, SECRET)):
            error = {"error": "invalid_client", "error_description": "AADSTS7000215: planted"}
            return web.json_response(error, status=401)
        token = f"token-{len(self.scopes)}"
        [self.scopes[token]] = (each for each in form["scope"].split() if "/.default" in each)
        return {"token_type": "Bearer", "expires_in": 3599, "access_token": token}


class Monitor(Entra):
    type = "azure-monitor"
    url_key = "azureResourceManagerEndpoint"
    login_keys = ("activeDirectoryClientId", "activeDirectoryClientPassword")
    group = "group (1)"
    late_minutes = 0
    """How many of the newest points are still empty."""

    def keys(self):
        return {
            "subscriptionId": "a-subscription",
            "resourceGroupName": self.group,
            "resourceURI": f"Microsoft.ServiceBus/namespaces/{self.name}",
            "metricName": "ActiveMessages",
            "metricAggregationType": "Average",
            "targetValue": 5,
        }

    @property
    def resource(self):
        group = f"/subscriptions/a-subscription/resourceGroups/{self.group}"
        return f"{group}/providers/Microsoft.ServiceBus/namespaces/{self.name}"

    async def document(self, request):
        query, path = request.query, re.sub("/+", "/", request.path).lower()
        if path != f"{self.resource}/providers/Microsoft.Insights/metrics".lower():
            return refusal(404, "ResourceNotFound")
        if "api-version" not in query or query["metricnames"] != "ActiveMessages":
            return refusal(400, "BadRequest")
        start, end = map(datetime.fromisoformat, query["timespan"].split("/"))
        minutes = int((end - start).total_seconds() // 60)
        data = [
            {"timeStamp": f"{start + timedelta(minutes=n):%FT%H:%M}:00Z"} for n in range(minutes)
        ]
        for age, point in enumerate(data[::-1][self.late_minutes :]):
            point[query["aggregation"].lower()] = 99.0 if age else float(self.value)
        matches = query.get("$filter") in (None, "EntityName eq 'a+b &c'")
        metric = {
            "id": f"{self.resource}/providers/Microsoft.Insights/metrics/ActiveMessages",
            "type": "Microsoft.Insights/metrics",
            "name": {"value": "ActiveMessages", "localizedValue": "Active messages"},
            "unit": "Count",
            "timeseries": [{"metadatavalues": [], "data": data}] if matches else [],
            "errorCode": "Success",
        }
        return {"cost": 4, "timespan": query["timespan"], "interval": "PT1M", "value": [metric]}


class AppInsights(Monitor):
    type = "azure-app-insights"
    url_key = "appInsightsResourceURL"
    metric = "customMetrics/jobs waiting"

    def keys(self):
        return {
            "applicationInsightsId": self.name,
            "metricId": self.metric,
            "metricAggregationType": "max",
            "metricAggregationTimespan": "0:3",
            "targetValue": 5,
        }

    async def document(self, request):
        query = request.query
        if re.sub("/+", "/", request.path) != f"/v1/apps/{self.name}/metrics/{self.metric}":
            return refusal(404, "PathNotFoundError")
        span = re.fullmatch(r"PT(?:(\d+)H)?(\d+)M", query["timespan"])
        if not span or query["aggregation"] not in ("min", "max", "avg", "sum", "count", "unique"):
            return refusal(400, "BadArgumentError")
        end = datetime.now(UTC)
        start = end - timedelta(hours=int(span[1] or 0), minutes=int(span[2]))
        matches = query.get("filter") in (None, "cloud/roleName eq 'a+b'")
        found = {self.metric: {query["aggregation"]: self.value if matches else None}}
        return {"value": {"start": f"{start:%FT%TZ}", "end": f"{end:%FT%TZ}"} | found}


class LogAnalytics(Entra):
    type = "azure-log-analytics"
    url_key = "logAnalyticsResourceURL"
    query = 'Jobs\n| where State == "né"\n| summarize count(), max(Owner)'
    column_type = "long"
    rows = None
    """By default, one with `value`."""
    fails_half_way = False

    def keys(self):
        return {"workspaceId": self.name, "query": self.query, "threshold": 5}

    def table(self):
        rows = [[self.value, "x"]] if self.rows is None else self.rows
        return [("count_", self.column_type), ("max_Owner", "string")], rows

    async def document(self, request):
        if re.sub("/+", "/", request.path) != f"/v1/workspaces/{self.name}/query":
            return refusal(404, "WorkspaceNotFoundError")
        if request.content_type != "application/json":
            return refusal(415, "UnsupportedMediaType")
        if (await request.json())["query"] != self.query:
            return refusal(400, "BadArgumentError")
        columns, rows = self.table()
        columns = [{"name": name, "type": type} for name, type in columns]
        reply = {"tables": [{"name": "PrimaryResult", "columns": columns, "rows": rows}]}
        error = {"code": "PartialError", "message": "planted", "details": [{"code": "EngineError"}]}
        return reply | ({"error": error} if self.fails_half_way else {})


class DataExplorer(LogAnalytics):
    type = "azure-data-explorer"
    url_key = "endpoint"
    resource = KUSTO

    def keys(self):
        return {"databaseName": self.name, "query": self.query, "threshold": 5}

    def audiences(self, request):
        return [KUSTO, *super().audiences(request)]

    async def answer(self, request):
        if request.path != "/v1/rest/auth/metadata":
            return await super().answer(request)
        if not self.resource:
            return web.Response(status=404)
        login = {
            "LoginEndpoint": f"https://{request.host}",
            "LoginMfaRequired": False,
            "KustoClientAppId": "db662dc1-0cfe-4e1c-a843-19a68e65be58",
            "KustoClientRedirectUri": "http://localhost",
            "KustoServiceResourceId": self.resource,
            "FirstPartyAuthorityUrl": f"https://{request.host}/{TENANT}",
        }
        return {"AzureAD": login}

    async def document(self, request):
        if (request.method, request.path) != ("POST", "/v2/rest/query"):
            return refusal(404, "NotFound")
        body = await request.json()
        if (body["db"], body["csl"]) != (self.name, self.query):
            return refusal(400, "General_BadRequest")
        # The properties are an object, or its JSON as text.
        given = body.get("properties") or {}
        self.options = (json.loads(given) if isinstance(given, str) else given).get("Options", {})
        frames = list(self.frames(bool(self.options.get("results_v2_fragment_primary_tables"))))
        lines = "\n,".join(json.dumps(frame, separators=(",", ":")) for frame in frames)
        return web.Response(text=f"[{lines}\n]", content_type="application/json")

    def frames(self, fragmented):
        def table(id, kind, name, columns):
            columns = [{"ColumnName": name, "ColumnType": type} for name, type in columns]
            return {"TableId": id, "TableKind": kind, "TableName": name, "Columns": columns}

        header = {"IsProgressive": False, "Version": "v2.0", "IsFragmented": fragmented}
        placement = "EndOfTable" if fragmented else "InData"
        yield {"FrameType": "DataSetHeader"} | header | {"ErrorReportingPlacement": placement}
        columns = [("TableId", "int"), ("Key", "string"), ("Value", "dynamic")]
        about = table(0, "QueryProperties", "@ExtendedProperties", columns)
        yield {"FrameType": "DataTable"} | about | {"Rows": [[1, "Visualization", "{}"]]}
        columns, rows = self.table()
        primary = table(1, "PrimaryResult", "PrimaryResult", columns)
        error = {"code": "LimitsExceeded", "message": "planted", "@message": "planted"}
        errors = {"OneApiErrors": [{"error": error}]} if self.fails_half_way else {}
        if fragmented:
            yield {"FrameType": "TableHeader"} | primary
            part = {"TableFragmentType": "DataAppend", "TableId": 1, "Rows": rows}
            yield {"FrameType": "TableFragment"} | part
            yield {"FrameType": "TableCompletion", "TableId": 1, "RowCount": len(rows)} | errors
        else:
            yield {"FrameType": "DataTable"} | primary | {"Rows": rows + [errors] * bool(errors)}
        kind = "QueryCompletionInformation"
        yield (
            {"FrameType": "DataTable"} | table(2, kind, kind, [("Level", "int")]) | {"Rows": [[4]]}
        )
        yield {
            "FrameType": "DataSetCompletion",
            "HasErrors": bool(errors),
            "Cancelled": False,
        } | errors
