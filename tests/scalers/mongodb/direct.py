from urllib.parse import quote

from tests.scalers.harnesses.databases import MongoDb
from tests.support.databases import DATABASE, HOST, PASSWORD, USER


class DirectMongoDb(MongoDb):
    """Keeps to the address that it is given, so that a relay can stand in between."""

    def parameters(self, port):
        server = f"{USER}:{quote(PASSWORD, safe='')}@{HOST}:{port}"
        return {"connectionString": f"mongodb://{server}/{DATABASE}?directConnection=true"}
