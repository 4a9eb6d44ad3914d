"""Serves graphite-web behind basic authentication, as a proxy in front of it would.

Debian's Python runs this, with the port and the wanted Authorization header.
"""

import sys
from wsgiref.simple_server import make_server

if __name__ == "__main__":
    from graphite.wsgi import application

    def guarded(environ, start_response):
        if environ.get("HTTP_AUTHORIZATION") == sys.argv[2]:
            return application(environ, start_response)
        start_response("401 Unauthorized", [])
        return []

    make_server("127.0.0.1", int(sys.argv[1]), guarded).serve_forever()
