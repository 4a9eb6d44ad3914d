"""Stand-ins for Microsoft Entra and the query APIs that take its tokens, on one HTTPS port."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import ClassVar
from weakref import WeakValueDictionary

from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.parity import clouds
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
    activation_key = "activationThreshold"
    login_keys: ClassVar = ("clientId", "clientSecret")
    parity_differences: ClassVar = {
        (
            "only the other asks GET login.microsoftonline.com/",
            "only the other sends form cl* in POST login.microsoftonline.com/",
        ): "jobtide asks Microsoft Entra for the token alone, with no discovery or client details."
    }

    async def start(self):
        await super().start()
        trust(self.patch, self.server)
        self.wrong_password = {self.login_keys[1]: "not-the-secret"}
        self.scopes = []
        """Of each token that was issued."""

    async def listen(self, tls=None):
        self.plain_port = await super().listen()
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

    def parity_base(self):
        return Case("", dict.fromkeys(("cloud", self.url_key, "activeDirectoryEndpoint")))

    def parity_hosts(self):
        return dict.fromkeys(("login.*", "management.*", "api.*", "*.kusto.*"), self.plain_port)

    def parity_normalise(self, text):
        return text.replace(" openid offline_access profile", "")

    async def parity_cases(self):
        await self.add(0.25)
        yield Case("activation", {self.activation_key: 3.5})
        nothing = dict.fromkeys(self.login_keys)
        yield Case("pod identity", {}, nothing, identity="azure-workload")
        names = {f"{key}FromEnv": key for key in self.login_keys}
        yield Case("from env", names, nothing, env=self.parameters(self.port))
        async for case in self.own_cases():
            yield case

    async def answer(self, request):
        if request.path.endswith("/oauth2/v2.0/token"):
            return await self.token(request)
        if request.path.endswith(("/openid-configuration", "/discovery/instance")):
            return await clouds.answer(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        valid = ["a-token", *(f"for-{each}/.default" for each in self.audiences(request))]
        if token.replace("//.default", "/.default") not in valid:
            return refusal(401, "InvalidAuthenticationToken")
        return await self.document(request)

    async def token(self, request):
        form = await request.post()
        client = (form.get("client_id"), form.get("client_secret"))
        federated = form.get("client_assertion") == "a-federated-token"
        asked = (request.path.split("/")[1], form["grant_type"], client)
        if asked != (TENANT, "client_credentials", (CLIENT, SECRET)) and not federated:
            error = {"error": "invalid_client", "error_description": "AADSTS7000215: planted"}
            return web.json_response(error, status=401)
        [scope] = (each for each in form["scope"].split() if "/.default" in each)
        self.scopes.append(scope)
        return {"token_type": "Bearer", "expires_in": 3599, "access_token": f"for-{scope}"}


class Monitor(Entra):
    type = "azure-monitor"
    url_key = "azureResourceManagerEndpoint"
    login_keys = ("activeDirectoryClientId", "activeDirectoryClientPassword")
    activation_key = "activationTargetValue"
    parity_differences: ClassVar = Entra.parity_differences | {
        "late: only the other fails": "While the newest minute is empty, the one before it counts."
    }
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

    async def own_cases(self):
        keys = {"metricFilter": "EntityName eq 'a+b &c'", "metricNamespace": "own"}
        yield Case("filter", keys | {"metricAggregationType": "Total"})
        yield Case("interval", {"metricAggregationInterval": "1:2:0"})
        yield Case("no series", {"metricFilter": "EntityName eq 'other'"}, fails=True)
        self.late_minutes = 1
        yield Case("late")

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
    parity_differences = Entra.parity_differences
    metric = "customMetrics/jobs waiting"

    def keys(self):
        return {
            "applicationInsightsId": self.name,
            "metricId": self.metric,
            "metricAggregationType": "max",
            "metricAggregationTimespan": "0:3",
            "targetValue": 5,
        }

    async def own_cases(self):
        yield Case("filter", {"metricFilter": "cloud/roleName eq 'a%2Bb'"})
        yield Case("null", {"metricFilter": "a eq 'b'"}, fails=True)
        yield Case("ignoreNullValues", {"metricFilter": "a eq 'b'", "ignoreNullValues": True})
        private = {
            "cloud": "Private",
            "activeDirectoryEndpoint": "https://login.microsoftonline.com",
        }
        yield Case("private", private | {self.url_key: "https://api.private.test"})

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
    parity_differences: ClassVar = Entra.parity_differences | {
        "partial: only jobtide fails": "The result of a query that failed half way is too low."
    }
    column_type = "real"
    rows = None
    """By default, one with `value`."""
    fails_half_way = False

    def keys(self):
        return {"workspaceId": self.name, "query": self.query, "threshold": 5}

    async def own_cases(self):
        self.rows = []
        yield Case("no rows", fails=True)
        self.rows = [[None, "x"]]
        yield Case("null", fails=True)
        self.rows, self.fails_half_way = None, True
        yield Case("partial", fails=True)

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
    parity_differences: ClassVar = Entra.parity_differences | {
        "sends body.properties.": "The query is marked read-only, and its result is not split.",
        "only jobtide asks GET */auth/metadata": "Each trigger asks for the token's audience.",
        "from env: only the other fails": "clientSecretFromEnv is read, as KEDA's docs say.",
    }
    resource = KUSTO

    def keys(self):
        return {"databaseName": self.name, "query": self.query, "threshold": 5}

    def parity_base(self):
        base = super().parity_base()
        return Case("", base.metadata | {"endpoint": "https://shop.westus.kusto.windows.net"})

    def audiences(self, request):
        return [KUSTO, *super().audiences(request)]

    async def answer(self, request):
        if request.path != "/v1/rest/auth/metadata":
            return await super().answer(request)
        if not self.resource:
            return web.Response(status=404)
        login = {
            "LoginEndpoint": "https://login.microsoftonline.com",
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
