"""A program that holds the client's side of one SASL GSSAPI conversation (RFC 4752).

The library takes its profile from the process's environment, and cannot be stopped while it waits
for a KDC, so each conversation has a process of its own. That reads a login, as a line of JSON.
Then it and the broker take turns, with lines of hexadecimal. It writes `failed` and the library's
code if it gives up. It imports only the standard library, so that it starts quickly.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
from ctypes import Structure, byref, c_char_p, c_size_t, c_uint32, c_void_p
from typing import Any

_CONTINUE_NEEDED = _INITIATE = 1
_MUTUAL_AND_INTEGRITY = 2 | 32
_KERBEROS = bytes.fromhex("2a864886f712010202")
# The only layer that Kafka has, and so no buffer size.
_NO_SECURITY_LAYER = b"\x01\0\0\0"


class _Buffer(Structure):
    _fields_ = (("length", c_size_t), ("value", ctypes.POINTER(ctypes.c_char)))

    def __bytes__(self) -> bytes:
        return ctypes.string_at(self.value, self.length)


class _Oid(Structure):
    _fields_ = (("length", c_uint32), ("elements", c_char_p))


class _OidSet(Structure):
    _fields_ = (("count", c_size_t), ("elements", c_void_p))


def _buffer(data: bytes) -> Any:
    return byref(_Buffer(len(data), ctypes.create_string_buffer(data)))


def _file(content: bytes) -> str:
    """The path of a file that is in memory alone."""
    descriptor = os.memfd_create("kerberos")
    os.write(descriptor, content)
    return f"/proc/self/fd/{descriptor}"


def _exchange(token: bytes) -> bytes:
    print(token.hex(), flush=True)
    return bytes.fromhex(input())


def _fail(code: object) -> None:
    print("failed", code, flush=True)
    sys.exit(1)


class _Library:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libgssapi_krb5.so.2")
        except OSError:
            _fail("library")

    def call(self, function: str, *arguments: object) -> int:
        minor = ctypes.c_int32()
        major: int = self._library[f"gss_{function}"](byref(minor), *arguments)
        if major >> 16:
            _fail(minor.value)
        return major

    def name(self, text: str, kind: str) -> c_void_p:
        name = c_void_p()
        kind_oid = c_void_p.in_dll(self._library, kind)
        self.call("import_name", _buffer(text.encode()), kind_oid, byref(name))
        return name


def main() -> None:
    login = json.loads(input())
    keytab = bytes.fromhex(login["keytab"])
    # All are set, so that the library uses no ticket, key or plug-in of the operator's.
    os.environ.update(
        KRB5_CONFIG=_file(login["profile"].encode()),
        KRB5_CLIENT_KTNAME=f"FILE:{_file(keytab)}",
        KRB5CCNAME="MEMORY:",
        GSS_MECH_CONFIG=os.devnull,
    )
    gss, kerberos = _Library(), _Oid(len(_KERBEROS), _KERBEROS)
    user, credential = gss.name(login["principal"], "GSS_C_NT_USER_NAME"), c_void_p()
    mechanisms = _OidSet(1, ctypes.addressof(kerberos))
    wanted = (0, byref(mechanisms), _INITIATE, byref(credential), None, None)
    if keytab:
        gss.call("acquire_cred", user, *wanted)
    else:
        gss.call("acquire_cred_with_password", user, _buffer(login["password"].encode()), *wanted)

    service = gss.name(login["service"], "GSS_C_NT_HOSTBASED_SERVICE")
    context, token, answer, state = c_void_p(), _Buffer(), b"", _CONTINUE_NEEDED
    while state & _CONTINUE_NEEDED:
        state = gss.call(
            "init_sec_context",
            *(credential, byref(context), service, byref(kerberos), _MUTUAL_AND_INTEGRITY, 0),
            *(None, _buffer(answer), None, byref(token), None, None),
        )
        answer = _exchange(bytes(token))
    gss.call("unwrap", context, _buffer(answer), byref(token), None, None)
    gss.call("wrap", context, 0, 0, _buffer(_NO_SECURITY_LAYER), None, byref(token))
    _exchange(bytes(token))
    print("done", flush=True)


if __name__ == "__main__":
    main()
