"""Where each setting's value came from, and whether the services that the settings name answer."""

import os
import re
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal
from urllib.parse import urlsplit

from dotenv import dotenv_values
from pydantic import ByteSize, SecretStr

from odvs.backend import Backend
from odvs.errors import OdvsError, StorageError, storage_errors
from odvs.io.s3 import S3Account
from odvs.lineage.destination import backend_url
from odvs.names import counted
from odvs.results import Result
from odvs.settings import Settings, variables_of
from odvs.sources.locations.uris import public_uri

_TIMEOUT_SECONDS = 3
_SPARK_PORT = 7077
MASK = "••••••••"
# Read by our dependencies. All but the first come from the environment alone.
_OF_OTHERS = ("OPENLINEAGE_URL", "OPENLINEAGE_API_KEY", "HF_ENDPOINT", "HF_TOKEN")
_SECRET_NAME = re.compile(r"(_KEY|_KEY_ID|_TOKEN)$")
_LIST_ITEM = re.compile(r",\s*(?=/|~|[A-Za-z][\w+.-]*://)")
Origin = Literal["environment", ".env", "default"]


class Service(Result):
    """`detail` is the answer, the failure, or why it was not asked."""

    name: str
    address: str | None
    state: Literal["up", "down", "not asked"]
    detail: str


# A service's name and address, and a question for it or the reason that there is none.
_Probe = tuple[str, str | None, Callable[[], str] | str]


def services(backend: Backend) -> list[Service]:
    settings, config = backend.settings, backend.catalog.config
    registry = settings.registry_uri or str(settings.registry_path or settings.home / "registry")
    events = backend_url()
    probes: list[_Probe] = [
        (
            "Iceberg catalog",
            str(settings.home / "catalog.db") if config.in_home else config.uri,
            lambda: counted(len(backend.catalog.names()), "table"),
        ),
        ("Registry", registry, lambda: counted(len(backend.registry.entries()), "dataset")),
        _warehouse(backend),
        _web("Dagster", settings.dagster_url, "/server_info", "ODVS_DAGSTER_URL"),
        _web("Marquez", settings.marquez_url, "/api/v1/namespaces", "MARQUEZ_URL"),
        _web("OpenLineage events", events, None, "OPENLINEAGE_URL"),
        _spark(settings),
    ]
    with ThreadPoolExecutor(len(probes)) as pool:
        return list(pool.map(lambda probe: _asked(*probe), probes))


def _asked(name: str, address: str | None, ask: Callable[[], str] | str) -> Service:
    address = address and public_uri(address)
    if isinstance(ask, str):
        return Service(name=name, address=address, state="not asked", detail=ask)
    try:
        with storage_errors():
            return Service(name=name, address=address, state="up", detail=ask())
    except OdvsError as error:
        return Service(name=name, address=address, state="down", detail=str(error))


def _warehouse(backend: Backend) -> _Probe:
    settings, location = backend.settings, backend.catalog.warehouse
    if location is None:
        return (
            "Warehouse",
            backend.catalog.config.warehouse,
            "The catalog chooses each table's place.",
        )

    def bucket() -> str:
        account = S3Account.from_properties(backend.catalog.config.properties)
        try:
            with account.client(location) as client:
                client.head_bucket(Bucket=location.split("/")[2])
        except FileNotFoundError:
            return "The first commit will create the bucket."
        return "The bucket exists."

    def folder() -> str:
        path = settings.home / "warehouse"
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StorageError(f"{nearest} is no folder that can be written.")
        return "The folder can be written."

    return "Warehouse", location, bucket if settings.s3_bucket else folder


def _web(name: str, url: str | None, path: str | None, variable: str) -> _Probe:
    """Without a `path`, any answer will do: the specification has none to ask."""
    if not url:
        return name, None, f"{variable} is not set."

    def ask() -> str:
        import httpx

        try:
            target = url.rstrip("/") + (path or "/")
            with httpx.stream("GET", target, timeout=_TIMEOUT_SECONDS) as response:
                answer = f"It answers with HTTP status {response.status_code}."
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise StorageError(f"It does not answer ({type(error).__name__}).") from None
        if response.is_server_error or (path and response.is_error):
            raise StorageError(answer)
        return answer

    return name, url, ask


def _spark(settings: Settings) -> _Probe:
    master = settings.spark_master

    def java() -> str:
        from odvs.engines.spark.jars import find_java

        find_java()
        return "Java is installed. Spark starts when it is first used."

    def cluster() -> str:
        try:
            first = urlsplit(master.partition(",")[0])
            place = first.hostname, first.port or _SPARK_PORT
            socket.create_connection(place, _TIMEOUT_SECONDS).close()
        except (OSError, ValueError) as error:
            raise StorageError(f"It does not answer ({type(error).__name__}).") from None
        return "The master takes connections."

    if master.startswith("spark://"):
        return "Spark", master, cluster
    return "Spark", master, java if master.startswith("local") else "Only Spark can ask it."


class SettingValue(Result):
    """`value` is None if it is unset. A `masked` one is shown without its secret."""

    variable: str
    value: str | None
    origin: Origin
    masked: bool


def setting_values(settings: Settings) -> list[SettingValue]:
    """Of settings that were loaded without keywords, in this working folder."""
    in_file = _by_name(dotenv_values(".env", encoding="utf-8-sig"))
    in_environment = _by_name(dict(os.environ))

    def in_use(names: list[str]) -> str:
        given = (name for source in (in_environment, in_file) for name in names if name in source)
        return next(given, names[0])

    values: dict[str, object] = {in_use(variables_of(name)): value for name, value in settings}
    values |= {name: in_environment.get(name) for name in _OF_OTHERS}
    values[_OF_OTHERS[0]] = values[_OF_OTHERS[0]] or in_file.get(_OF_OTHERS[0])

    def origin(variable: str) -> Origin:
        # `odvs up` hands .env to its servers as their environment.
        if variable in in_environment and in_environment[variable] != in_file.get(variable):
            return "environment"
        return ".env" if variable in in_file and values[variable] is not None else "default"

    found = []
    for variable, value in values.items():
        shown, masked = _shown(variable, value)
        found.append(
            SettingValue(variable=variable, value=shown, origin=origin(variable), masked=masked)
        )
    return found


def _by_name(variables: dict[str, str | None]) -> dict[str, str]:
    return {name.upper(): value for name, value in variables.items() if value}


def _shown(variable: str, value: object) -> tuple[str | None, bool]:
    if value is None or value == {}:
        return None, False
    if isinstance(value, SecretStr) or _SECRET_NAME.search(variable):
        return MASK, True
    if isinstance(value, dict):
        # Spark has too many options that take a secret to tell them from the others.
        return " ".join(f"{name}={MASK}" for name in value), True
    if isinstance(value, ByteSize):
        return value.human_readable(decimal=True), False
    items = _LIST_ITEM.split(str(value))
    public = [public_uri(item) for item in items]
    return ",".join(public), public != items
