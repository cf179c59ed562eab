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

from odvs import extras
from odvs.backend import Backend
from odvs.errors import OdvsError, StorageError, storage_errors
from odvs.io.s3 import S3Account
from odvs.lineage.destination import backend_url
from odvs.names import counted
from odvs.results import Result
from odvs.settings import Settings, env_variables_of
from odvs.sources.locations.uris import public_uri

_TIMEOUT_SECONDS = 3
_SPARK_PORT = 7077
MASK = "••••••••"
# ODVS's dependencies read these variables. Only the first may also come from `.env`.
_THIRD_PARTY_VARIABLES = ("OPENLINEAGE_URL", "OPENLINEAGE_API_KEY", "HF_ENDPOINT", "HF_TOKEN")
_SECRET_NAME = re.compile(r"(_KEY|_KEY_ID|_TOKEN)$")
_LIST_ITEM = re.compile(r",\s*(?=/|~|[A-Za-z][\w+.-]*://)")
Origin = Literal["environment", ".env", "default"]


class Service(Result):
    """The result of checking one service.

    `detail` is its answer, the failure, or the reason why it was not asked.
    """

    name: str
    address: str | None
    state: Literal["up", "down", "not asked"]
    detail: str


# A service's name and address, and a function that checks it or the reason that there is none.
_Probe = tuple[str, str | None, Callable[[], str] | str]


def check_services(backend: Backend) -> list[Service]:
    """Check the Iceberg catalog, registry, warehouse, web services and Spark, in parallel."""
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
        _warehouse_probe(backend),
        _http_probe("Dagster", settings.dagster_url, "/server_info", "ODVS_DAGSTER_URL"),
        _http_probe("Marquez", settings.marquez_url, "/api/v1/namespaces", "MARQUEZ_URL"),
        _http_probe("OpenLineage events", events, None, "OPENLINEAGE_URL"),
        _spark_probe(settings),
    ]
    with ThreadPoolExecutor(len(probes)) as pool:
        return list(pool.map(lambda probe: _run_probe(*probe), probes))


def _run_probe(name: str, address: str | None, ask: Callable[[], str] | str) -> Service:
    """Run one service's check and report it as up or down, or as not asked if it has none."""
    address = address and public_uri(address)
    if isinstance(ask, str):
        return Service(name=name, address=address, state="not asked", detail=ask)
    try:
        with storage_errors():
            return Service(name=name, address=address, state="up", detail=ask())
    except OdvsError as error:
        return Service(name=name, address=address, state="down", detail=str(error))


def _warehouse_probe(backend: Backend) -> _Probe:
    """Make the probe that checks that the warehouse's bucket answers or its folder is writable."""
    settings, location = backend.settings, backend.catalog.warehouse
    if location is None:
        return (
            "Warehouse",
            backend.catalog.config.warehouse,
            "The catalog chooses each table's place.",
        )

    def check_bucket() -> str:
        account = S3Account.from_properties(backend.catalog.config.properties)
        try:
            with account.client(location) as client:
                client.head_bucket(Bucket=location.split("/")[2])
        except FileNotFoundError:
            return "The first commit will create the bucket."
        return "The bucket exists."

    def check_folder() -> str:
        path = settings.home / "warehouse"
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StorageError(f"{nearest} is no folder that can be written.")
        return "The folder can be written."

    return "Warehouse", location, check_bucket if settings.s3_bucket else check_folder


def _http_probe(name: str, url: str | None, path: str | None, variable: str) -> _Probe:
    """Make the probe that sends a GET to a web service, if its URL is set.

    A service without a standard `path` to ask counts as up on any answer but a server error.
    """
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


def _spark_probe(settings: Settings) -> _Probe:
    """Make the probe that connects to a Spark master, or that looks for Java in local mode."""
    master = settings.spark_master
    if not extras.SPARK.installed:
        return "Spark", master, extras.missing_message(extras.SPARK)

    def check_java() -> str:
        from odvs.engines.spark.jars import find_java

        find_java()
        return "Java is installed. Spark starts when it is first used."

    def check_cluster() -> str:
        try:
            first = urlsplit(master.partition(",")[0])
            place = first.hostname, first.port or _SPARK_PORT
            socket.create_connection(place, _TIMEOUT_SECONDS).close()
        except (OSError, ValueError) as error:
            raise StorageError(f"It does not answer ({type(error).__name__}).") from None
        return "The master takes connections."

    if master.startswith("spark://"):
        return "Spark", master, check_cluster
    return "Spark", master, check_java if master.startswith("local") else "Only Spark can ask it."


class SettingValue(Result):
    """One setting's variable, value and origin.

    `value` is None if it is unset. A `masked` value is shown without its secret.
    """

    variable: str
    value: str | None
    origin: Origin
    masked: bool


def setting_values(settings: Settings) -> list[SettingValue]:
    """List every setting with its value and origin, with secrets masked.

    The origins are right only for settings that were loaded without keywords, in this working
    folder.
    """
    in_file = _by_name(dotenv_values(".env", encoding="utf-8-sig"))
    in_environment = _by_name(dict(os.environ))

    def in_use(names: list[str]) -> str:
        """Return which of a setting's variables is set, or else its first."""
        given = (name for source in (in_environment, in_file) for name in names if name in source)
        return next(given, names[0])

    values: dict[str, object] = {in_use(env_variables_of(name)): value for name, value in settings}
    values |= {name: in_environment.get(name) for name in _THIRD_PARTY_VARIABLES}
    values[_THIRD_PARTY_VARIABLES[0]] = values[_THIRD_PARTY_VARIABLES[0]] or in_file.get(
        _THIRD_PARTY_VARIABLES[0]
    )

    def origin(variable: str) -> Origin:
        # `odvs up` hands .env to its servers as their environment.
        if variable in in_environment and in_environment[variable] != in_file.get(variable):
            return "environment"
        return ".env" if variable in in_file and values[variable] is not None else "default"

    listed = []
    for variable, value in values.items():
        shown, masked = _display_value(variable, value)
        listed.append(
            SettingValue(variable=variable, value=shown, origin=origin(variable), masked=masked)
        )
    return listed


def _by_name(variables: dict[str, str | None]) -> dict[str, str]:
    """Return the variables that have a value, by their names in upper case."""
    return {name.upper(): value for name, value in variables.items() if value}


def _display_value(variable: str, value: object) -> tuple[str | None, bool]:
    """Return a setting's value as text without secrets, and whether anything was masked."""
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
