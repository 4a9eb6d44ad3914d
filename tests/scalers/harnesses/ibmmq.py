"""The `mqsc` resource of IBM MQ's administrative REST API, for commands in JSON."""

import base64
from fnmatch import fnmatchcase
from typing import ClassVar

from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

PATH = "/ibmmq/rest/v2/admin/action/qmgr/QM1/mqsc"


def error(status, code):
    found = {"type": "rest", "msgId": code, "message": f"{code}: planted"}
    return web.json_response({"error": [found]}, status=status)


def result(*responses):
    failed = any(each["reasonCode"] for each in responses)
    overall = {"overallCompletionCode": 2 * failed, "overallReasonCode": 3008 * failed}
    return {"commandResponse": list(responses)} | overall


class IbmMq(StandIn):
    type = "ibmmq"
    includes_held = False
    parity_differences: ClassVar = {
        "generic name: count": "Every queue that a * matches counts, and not only the first.",
    }
    wrong_password: ClassVar = {"password": "not-the-password"}

    async def start(self):
        await super().start()
        self.depths = {"DEV.QUEUE.1": 0}
        """None for a queue that the user may not display."""

    def metadata(self, port):
        return {"host": f"http://127.0.0.1:{port}{PATH}", "queueName": "DEV.QUEUE.1"}

    def parameters(self, port):
        return {"username": "admin", "password": "s3cret"}

    async def add(self, n):
        self.depths["DEV.QUEUE.1"] += n

    async def take(self, n):
        await self.add(-n)

    async def parity_cases(self):
        self.depths |= {"DEV.QUEUE.2": 8, "OTHER": 0}
        names = {"queueName": None, "queueNames": "DEV.QUEUE.1, DEV.QUEUE.2,OTHER"}
        for operation in ("max", "sum", "avg"):
            yield Case(operation, names | {"operation": operation})
        yield Case("thresholds", {"queueDepth": 7, "activationQueueDepth": 3})
        yield Case("from env", {"passwordFromEnv": "P"}, {"password": None}, env={"P": "s3cret"})
        yield Case("generic name", {"queueName": "DEV.*"})
        yield Case("no queue", {"queueName": "GONE"}, fails=True)

    async def answer(self, request):
        login = f"Basic {base64.b64encode(b'admin:s3cret').decode()}"
        if request.headers.get("Authorization") != login:
            return error(401, "MQWB0104E")
        if "ibm-mq-rest-csrf-token" not in request.headers:
            return error(403, "MQWB0100E")
        if (request.method, request.path) != ("POST", PATH):
            return error(404, "MQWB0009E")
        if request.content_type != "application/json":
            return web.Response(status=415)
        body = await request.json()
        name, wanted = body.pop("name"), body.pop("responseParameters", ())
        if body != {"type": "runCommandJSON", "command": "display", "qualifier": "qlocal"}:
            return web.Response(status=400)
        found = [self._show(each, wanted) for each in self.depths if fnmatchcase(each, name)]
        missing = {"completionCode": 2, "reasonCode": 2085, "message": ["AMQ8147E: planted"]}
        return result(*found or [missing])

    def _show(self, name, wanted):
        if self.depths[name] is None:
            return {"completionCode": 2, "reasonCode": 2035, "message": ["AMQ8135E: planted"]}
        depth = {"curdepth": self.depths[name]} if "curdepth" in map(str.lower, wanted) else {}
        parameters = {"queue": name, "type": "QLOCAL"} | depth
        return {"completionCode": 0, "reasonCode": 0, "parameters": parameters}
