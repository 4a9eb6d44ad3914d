"""Calls a real server's own API, to set it up for a test."""

import base64
import json
import urllib.request

from tests.scalers.stand_in import StandIn

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def basic_header(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def call(method, url, body=None, *, login=None, **headers):
    """`body` is sent as JSON unless it is bytes. Raises unless the status is 2xx."""
    headers["Content-Type"] = "application/json"
    if login:
        headers["Authorization"] = basic_header(*login)
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with _OPENER.open(urllib.request.Request(url, data, headers, method=method), timeout=60) as got:
        return json.load(got)


class OnRealServer(StandIn):
    """For a type that runs a user's query, on a `server` that has a `port`."""

    includes_held = None

    async def listen(self):
        return self.server.port
