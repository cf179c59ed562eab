"""OpenLineage's naming rules: the namespace and name by which other tools know a dataset."""

import hashlib
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from odvs.errors import InputError
from odvs.names import namespace_prefix
from odvs.settings import DEFAULT_CATALOG, Settings
from odvs.sources.locations.uris import Uri, public_uri
from odvs.storage.catalog.config import GLUE, REST, catalog_config

_SYNONYMS = {
    "gcs": "gs",
    "hive2": "hive",
    "postgresql": "postgres",
    "s3a": "s3",
    "s3n": "s3",
    "sqlserver": "mssql",
}
_BUCKETS = ("s3", "gs")
_WEB_PORTS = {"http": "80", "https": "443"}
# The namespace of these always has a port, and their names are parts joined by dots. Where
# OpenLineage's Java client fills in a port, it is that one, even if few servers listen there.
_SERVER_PORTS = {
    "cassandra": "9042",
    "clickhouse": "8123",
    "crate": "5432",
    "db2": "6789",
    "hive": "10000",
    "kafka": "9092",
    "milvus": "19530",
    "mssql": "1433",
    "mysql": "3306",
    "oceanbase": "2881",
    "oracle": "1521",
    "postgres": "5432",
    "presto": "8080",
    "redshift": "5439",
    "teradata": "1025",
    "trino": "443",
}
# Their names are dotted too, but their namespaces have no port.
_SERVICES = ("awsathena", "bigquery", "snowflake")
_HDFS_PORT = "8020"
_GLUE = re.compile(r"(arn:aws:glue:[\w-]+:\d+):(table/.+)")
_REDSHIFT_HOST = re.compile(r"([\w-]+)\.\w+\.([\w-]+)\.redshift\.amazonaws\.com")
# What is left of `user:pass;word@host` when it is cut at the semicolon.
_CUT_PASSWORD = re.compile(r"://[^/\[@]*:[^/@]*$")
# Here the part before the `@` is a container, not a user.
_AZURE = re.compile(r"((?:abfs|wasb)s?://[\w$-]+@[\w.-]+)/*([^?]*)", re.I)
_SERVER = re.compile(r"(.*?)(?::(\d*))?", re.S)
_PART = re.compile(r'"((?:[^"]|"")*)"|([^./"]+)')
_HUB = re.compile(r"(?:datasets/)?([^/@?]*/?[^/@?]*)(?:@refs/\w+/[^/?]+|@[^/?]+)?(.*)", re.S)
# Marquez stores any namespace, but one outside these limits then breaks its list for everyone.
_NOT_FOR_MARQUEZ = re.compile(r"[^A-Za-z0-9_.:/@+;=-]")
_MAX_NAMESPACE_LENGTH = 1024


class Identity(NamedTuple):
    """The namespace and name by which OpenLineage knows a dataset."""

    namespace: str
    name: str

    @property
    def node_id(self) -> str:
        """The dataset's id in Marquez's lineage graph."""
        return f"dataset:{sent_namespace(self.namespace)}:{self.name}"


def sent_namespace(namespace: str) -> str:
    """Spell a namespace in Marquez's alphabet. One that had to change ends in a hash of itself."""
    spelled = _NOT_FOR_MARQUEZ.sub("_", namespace)
    if spelled == namespace and 0 < len(namespace) <= _MAX_NAMESPACE_LENGTH:
        return namespace
    suffix = "-" + hashlib.sha256(namespace.encode(errors="surrogatepass")).hexdigest()[:12]
    return spelled[: _MAX_NAMESPACE_LENGTH - len(suffix)] + suffix


def identify(source: str) -> Identity:
    """Work out the OpenLineage namespace and name of a path or URI.

    Two spellings of one source give one identity, which holds no secret.
    """
    if azure := _AZURE.match(source):
        return Identity(azure[1].lower(), azure[2].rstrip("/") or "/")
    if glue := _GLUE.fullmatch(source):
        return Identity(glue[1], glue[2])
    if (uri := Uri.parse(source := public_uri(without_jdbc(source)))) is None:
        return _local(source)
    scheme = uri.scheme.partition("+")[0]
    scheme = _SYNONYMS.get(scheme, scheme)
    if scheme == "file":
        host, _, path = source.partition("://")[2].partition("/")
        if host.lower() in ("", "localhost"):
            return _local(f"/{path}")
        return Identity(f"file://{host.lower()}", posixpath.normpath(f"/{path}"))
    if uri.kind == "hf_hub":
        return _on_the_hub(uri.address)
    servers = re.split(r"[/?]", uri.address)[0]
    path = uri.address.removeprefix(servers)
    if scheme in _BUCKETS:
        return Identity(f"{scheme}://{servers.lower()}", path[1:].rstrip("/") or "/")
    if scheme in _SERVER_PORTS or scheme in _SERVICES:
        path = path.partition("?")[0]
        if scheme != "postgres" and "=" in servers + path:
            # They may hold a password, and drivers spell them in too many ways to take it out.
            raise InputError(
                f"This {scheme} URI has settings in place of a table's name.",
                f"Write {scheme}://host:port/database.table.",
            )
        return (_in_a_service if scheme in _SERVICES else _on_a_server)(scheme, servers, path)
    if scheme == "hdfs":
        port = "" if ":" in servers or not servers else f":{_HDFS_PORT}"
        return Identity(f"hdfs://{servers.lower()}{port}", path.rstrip("/") or "/")
    host = servers.lower().removesuffix(f":{_WEB_PORTS.get(scheme, '')}")
    return Identity(f"{scheme}://{host}", path if path.startswith("/") else f"/{path}")


def without_jdbc(source: str) -> str:
    """Extract the URI from a JDBC URL. Any other source is returned as it is."""
    if not (jdbc := re.match(r"\s*jdbc:", source, re.I)):
        return source
    # Some drivers take their settings, the password among them, after semicolons.
    uri, _, settings = source[jdbc.end() :].partition(";")
    if Uri.parse(uri) is None or ("@" in settings and _CUT_PASSWORD.search(uri)):
        raise InputError("This JDBC URL has no host.", "Write jdbc:KIND://host:port/name.")
    return uri


def public_source(source: str) -> str:
    """Respell a source so that it holds no secret, and has the same identity from any folder."""
    namespace, name = identify(source)
    if namespace == "file":
        return name
    if _AZURE.match(source):
        return f"{namespace}/{name.lstrip('/')}"
    inner = without_jdbc(source)
    public = public_uri(inner).strip()
    if namespace.partition(":")[0] in (*_SERVER_PORTS, *_SERVICES):
        public = public.partition("?")[0]
    return public if inner == source else f"jdbc:{public}"


def common_folder(files: Sequence[Identity]) -> Identity:
    """Find the deepest folder that holds all the files."""
    shared = posixpath.commonprefix([file.name for file in files])
    return Identity(files[0].namespace, shared.rpartition("/")[0] or "/")


def in_catalog(settings: Settings, table: str) -> Identity:
    """Identify a dataset by its name in the Iceberg catalog.

    That is an alias: the dataset's own identity is that of its location.
    """
    config = catalog_config(settings)
    name = table if namespace_prefix(table) else f"{settings.iceberg_db}.{table}"
    if config.kind != REST and config.name != DEFAULT_CATALOG:
        # One database can hold several catalogs.
        name = f"{config.name}.{name}"
    if config.kind == GLUE:
        return Identity("glue", name)
    uri = config.uri or f"sqlite:///{settings.home / 'catalog.db'}"
    if uri.startswith("sqlite:///"):
        file = _local(uri.removeprefix("sqlite:///").partition("?")[0])
        return Identity(f"sqlite://{file.name}", name)
    namespace, path = identify(uri)
    if config.kind == REST:
        return Identity(namespace + path.rstrip("/"), name)
    return Identity(namespace, f"{path}.{name}".lstrip("."))


def in_memory(name: str) -> Identity:
    """Identify rows that are stored nowhere, such as those of a frame."""
    return Identity("inmemory://", name)


def _local(path: str) -> Identity:
    """Identify a local file by its absolute path."""
    # Links are not followed: the target of `latest.csv` changes, and the source does not.
    whole = Path.cwd() / posixpath.expanduser(path)
    return Identity("file", posixpath.normpath(whole.as_posix()))


def _on_the_hub(address: str) -> Identity:
    """Identify a Hugging Face dataset, for which the specification has no rule.

    The revision is a version, and no part of the name.
    """
    parts = _HUB.fullmatch(re.split(r"\?\w+=", address)[0])
    assert parts is not None, "every part of the pattern is optional"
    return Identity("hf://datasets", (parts[1] + parts[2]).rstrip("/"))


def _on_a_server(scheme: str, servers: str, path: str) -> Identity:
    """Identify a table on a database server, filling in the default port and schema."""
    servers = _REDSHIFT_HOST.sub(r"\1.\2", servers.lower()) if scheme == "redshift" else servers
    hosts = sorted(
        f"{found[1].lower() or 'localhost'}:{found[2] or _SERVER_PORTS[scheme]}"
        for server in servers.split(",")
        if (found := _SERVER.fullmatch(server))
    )
    parts = _parts(path)
    if scheme in ("postgres", "redshift") and len(parts) == 2:
        parts.insert(1, "public")
    return Identity(f"{scheme}://{','.join(hosts)}", ".".join(parts))


def _in_a_service(scheme: str, server: str, path: str) -> Identity:
    """Identify a table in Athena, BigQuery or Snowflake."""
    if scheme == "bigquery":
        return Identity(scheme, ".".join(_parts(f"{server}/{path}")))
    host = server.lower().removesuffix(":443").removesuffix(".snowflakecomputing.com")
    return Identity(f"{scheme}://{host}", ".".join(_parts(path, upper=scheme == "snowflake")))


def _parts(path: str, upper: bool = False) -> list[str]:
    """Split a table's path into its names, at dots and slashes outside quotes.

    `upper` is for a database that puts names without quotes in capitals.
    """
    return [
        unquote(quoted.replace('""', '"') or (plain.upper() if upper else plain))
        for quoted, plain in _PART.findall(path.replace("%22", '"'))
    ]
