"""The internals of drivers that jobtide uses. Run this before widening a driver's pin.

Setting or overriding a name that a driver has dropped raises nothing, and would quietly take away
the address guard, the limit on replies or TLS.
"""

import inspect
import pkgutil
import re
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]

# For each driver: the code that must go on using each name that jobtide calls, sets or overrides.
INTERNALS = {
    "aiobotocore": {
        "aiobotocore.credentials:AioInstanceMetadataProvider.load": ["self._role_fetcher"],
        "aiobotocore.utils:AioIMDSFetcher": ["self._session.acquire"],
    },
    "aiokafka": {
        "aiokafka.conn:ScramAuthenticator": ["sasl_plain_username", "sasl_mechanism"],
        "aiokafka.protocol.api": [
            "def prepare",
            "def build_request_header",
            "def parse_response_header",
            "RESPONSE_TYPE",
        ],
    },
    "aiomysql": {
        "aiomysql.connection:Connection._connect": [
            "_open_connection",
            "self._reader",
            "self._writer",
            "self._next_seq_id",
            "self._get_server_information",
            "self._request_authentication",
        ],
        "aiomysql.connection:Connection._request_authentication": ["self.client_flag"],
    },
    "aiormq": {
        "aiormq.connection:Connection.connect": ["self._transport_factory.create", "self.vhost"],
        "aiormq:spec.Queue.Declare.__init__": ["self.validate"],
    },
    "asyncpg": {
        "asyncpg.connect_utils:_create_ssl_connection": ["loop.create_connection"],
        "asyncpg.connect_utils:_cancel": ["loop.create_connection"],
    },
    "grpclib": {
        "grpclib.client:Channel": ["self._create_connection", "self._config", "self._h2_config"],
        "grpclib.client:Stream.recv_message": ["self._stream"],
        "grpclib.stream:recv_message": ["stream.recv_data"],
    },
    "python-tds": {
        "pytds.tds_base:_TdsLogin": ["self.access_token", "self.enc_flag", "self.nonce"],
        "pytds.tds_session:_TdsSession.process_env_chg": [
            "self._writer.bufsize",
            "self.conn.route",
        ],
        "pytds.tds_session:_TdsSession.tds7_send_login": ["self.conn.fedauth_required"],
        "pytds.tds_reader:_TdsReader._read_packet": ["self._transport.recv_into"],
        "pytds.tds_writer:_TdsWriter._write_packet": ["self._transport.sendall"],
    },
    "pymongo": {
        "pymongo.pool_shared:_configured_protocol_interface": ["_async_create_connection"],
        "pymongo.pool_options:PoolOptions": [
            "self.__ssl_context",
            "self.__tls_allow_invalid_hostnames",
        ],
        "pymongo.asynchronous.pool:Pool": ["self._ssl_session_cache", "async def connect"],
        "pymongo.asynchronous.pool:AsyncConnection": ["self.performed_handshake"],
        "pymongo:AsyncMongoClient.__init__": ["_pool_class"],
    },
}


@pytest.mark.parametrize(
    ("user", "name"),
    [(user, name) for uses in INTERNALS.values() for user in uses for name in uses[user]],
)
def test_a_driver_still_uses_the_name(user, name):
    source = inspect.getsource(pkgutil.resolve_name(user))
    assert re.search(rf"\b{re.escape(name)}\b", source)


@pytest.mark.parametrize("driver", INTERNALS)
def test_a_driver_is_pinned_to_the_minor_series_that_is_tested(driver):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].values()
    [pin] = [r for extra in extras for r in map(Requirement, extra) if r.name == driver]
    tested = Version(metadata.version(driver))
    assert f"{driver}=={tested}" in (ROOT / "requirements.lock").read_text().split()
    assert tested in pin.specifier
    assert f"{tested.major}.{tested.minor + 1}" not in pin.specifier
    assert f"{tested.major}.{tested.minor - 1}.99" not in pin.specifier
