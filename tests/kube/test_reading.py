"""Listing a page at a time."""

import json

from jobtide.kube.client import Reply
from jobtide.kube.reading import list_all


async def test_later_pages_go_by_the_token_and_not_by_the_version():
    queries = []

    class Server:
        async def request(self, method, path, *, query):
            queries.append(dict(query))
            last = "continue" in query
            page = {"metadata": {"continue": "" if last else "next"}, "items": [len(queries)]}
            return Reply(json.dumps(page).encode())

    assert await list_all(Server(), "/pods", int, {"resourceVersion": "0", "a": "b"}) == [1, 2]
    assert queries == [
        {"limit": "500", "resourceVersion": "0", "a": "b"},
        {"limit": "500", "a": "b", "continue": "next"},
    ]
