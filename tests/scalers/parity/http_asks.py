"""The requests in what a client has sent over HTTP/1 or gRPC, each as a call and its details."""

import contextlib
import gzip
import http.client
import io
import json
import re
from urllib.parse import parse_qsl, unquote, urlsplit

import hpack
from google.protobuf import empty_pb2, message, unknown_fields

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS = 0, 1
_OF_THE_CLIENT = re.compile(
    r":.*|host|.*user-agent|accept.*|content-.*|connection|te|grpc-.*|.*authorization|amz-sdk-.*"
    r"|x-goog-(api-client|request-params|gcs-.*)|jobtide-tenant"
)


def http1(data, host, values):
    stream = io.BytesIO(data)
    while line := stream.readline().decode("latin-1").strip():
        method, target, _ = line.split(" ")
        headers = {k.lower(): v for k, v in http.client.parse_headers(stream).items()}
        if headers.get("transfer-encoding") == "chunked":
            body = b"".join(iter(lambda: _chunk(stream), b""))
        else:
            body = stream.read(int(headers.get("content-length", 0)))
        if headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        url = urlsplit(f"//{target}" if target.startswith("//") else target)
        path = url.path if not target.startswith("//") else target.partition("?")[0]
        query = [f"?{k}={v}" for k, v in parse_qsl(url.query, keep_blank_values=True)]
        # An escaped slash is part of a name, and so differs from a plain one.
        path = "%2F".join(map(unquote, re.split("%2[fF]", path)))
        call = f"{method} {host}{path} {headers.get('x-amz-target', '')}".strip()
        yield call, [*query, *_body(body, headers.get("content-type", "")), *_said(headers, values)]
        if "upgrade" in headers:
            return


def grpc(data, host, values):
    stream, decoder, calls = io.BytesIO(data[len(PREFACE) :]), hpack.Decoder(), {}
    while len(head := stream.read(9)) == 9:
        payload, number = stream.read(int.from_bytes(head[:3])), head[5:]
        if head[3] == _HEADERS:
            has_priority = head[4] & 0x20
            calls[number] = dict(decoder.decode(payload[5 if has_priority else 0 :])), bytearray()
        elif head[3] == _DATA:
            calls[number][1].extend(payload)
    for headers, body in calls.values():
        fields = _fields(bytes(body[5 : 5 + int.from_bytes(body[1:5])]), "field ")
        yield f"gRPC {host}{headers[':path']}", [*fields, *_said(headers, values)]


def leaves(document, path=""):
    """Each value of a nested document, with its path."""
    if isinstance(document, dict | list) and document:
        pairs = document.items() if isinstance(document, dict) else enumerate(document)
        return [leaf for key, value in pairs for leaf in leaves(value, f"{path}.{key}")]
    return [
        f"{path}={document if isinstance(document, str) else json.dumps(document, default=str)}"
    ]


def _chunk(stream):
    return stream.read(int(stream.readline(), 16) + 2)[:-2]


def _body(body, media):
    text = body.decode(errors="replace")
    with contextlib.suppress(ValueError):
        return leaves(json.loads(text), "body")
    if "x-www-form-urlencoded" in media:
        return [f"form {key}={value}" for key, value in parse_qsl(text, keep_blank_values=True)]
    return [f"body={text}"] if text else []


def _said(headers, values):
    """The kind of sign-in, and each header that carries one of the manifest's values."""
    if authorization := headers.get("authorization", "").strip():
        scheme, space, _ = authorization.partition(" ")
        scope = re.search(r"Credential=[^/]*/\d+(/.*)/aws4_request", authorization)
        kind = scheme.lower() if space else "a bare token"
        yield f"signs in with {kind}{scope[1] if scope else ''}"
    for name, value in headers.items():
        is_given = any(value == each or (len(value) > 2 and f"={value}" in each) for each in values)
        is_given |= any(len(each) > 7 and each in value for each in values)
        if is_given and not _OF_THE_CLIENT.fullmatch(name):
            yield f"header {name}: {value}"


def _fields(data, path):
    """By number, since there is no schema. Whatever is not printable is taken for a message."""
    for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data)):
        here, value = f"{path}{field.field_number}", field.data
        if not isinstance(value, bytes):
            yield f"{here}={value}"
        elif (text := value.decode(errors="replace")).isprintable():
            yield f"{here}={text}"
        else:
            try:
                yield from list(_fields(value, f"{here}."))
            except message.DecodeError:
                yield f"{here}={text if ''.join(text.split()).isprintable() else value.hex()}"
