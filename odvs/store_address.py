"""Where a store is, without its secrets. This is what a pickle of the store holds.

A setting travels only if it is listed here. The process that opens the address has its own value of
every other, and uses its secrets only on the servers that its own settings name.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import sqlalchemy as sa

from odvs.errors import InputError
from odvs.io.aws import AwsOptions
from odvs.io.s3 import AWS
from odvs.names import quoted
from odvs.settings import ReceivedSettings, Settings, env_variables_of, load_settings
from odvs.storage.catalog.config import GLUE, CatalogConfig, catalog_config

# These say which store it is, and so travel even when they are unset.
_PLACES = (
    *("home", "catalog_name", "catalog_warehouse", "iceberg_db", "s3_bucket"),
    *("registry_path", "datasets"),
)
_DATABASES = ("catalog_uri", "registry_uri")
_URIS = (*_DATABASES, "s3_endpoint_url")
# These travel if they were set.
_OPTIONS = (
    *("memory_limit", "aws_default_region"),
    *("aws_request_checksum_calculation", "aws_response_checksum_validation"),
)
# The properties that tell one Iceberg catalog from another at the same URI.
_CATALOG_PLACES = ("prefix", "s3.endpoint", "glue.id", "glue.region", "glue.endpoint")
# libpq's parameters that choose the server, those that choose the tables, and the harmless others.
_OF_SERVER = ("host", "hostaddr", "port", "service")
_OF_TABLES = ("dbname", "options")
_PUBLIC_PARAMETERS = (
    *(*_OF_SERVER, *_OF_TABLES, "user", "application_name", "connect_timeout"),
    *("sslmode", "sslrootcert", "channel_binding", "gssencmode", "target_session_attrs"),
)
_HTTP = ("http://", "https://")


@dataclass(frozen=True)
class StoreAddress:
    """The settings with which another process finds a store. None of them is a secret."""

    settings: dict[str, Any]
    # The URI settings whose server had a password or a token.
    logins: tuple[str, ...]
    # What tells the Iceberg catalog from others, and whether pyiceberg's configuration has it.
    catalog: dict[str, str]
    in_pyiceberg: bool

    @classmethod
    def of(cls, settings: Settings, config: CatalogConfig) -> Self:
        """Take the address of an open store."""
        public = {name: getattr(settings, name) for name in _PLACES}
        public |= {name: _public_uri(getattr(settings, name)) for name in _URIS}
        public |= {n: getattr(settings, n) for n in _OPTIONS if n in settings.model_fields_set}
        if config.warehouse and not config.origin:
            # It may have been given as a relative path.
            public["catalog_warehouse"] = config.warehouse
        if profile := AwsOptions.of(settings).profile:
            public["aws_profile"] = profile
        logins = tuple(name for name in _DATABASES if _has_secret(settings, name))
        return cls(public, logins, _catalog_identity(config), config.origin is not None)

    def completed(self) -> Settings:
        """Add this process's secrets and other settings, to give the settings of the store.

        Raises InputError if a secret is missing, or if the settings would lead to another store.
        """
        own = load_settings()
        values = dict(own) | self.settings
        values |= {name: self._with_login(name, own) for name in _DATABASES}
        same_s3 = _public_uri(own.s3_endpoint_url) == self.settings["s3_endpoint_url"]
        if same_s3:
            values["s3_endpoint_url"] = own.s3_endpoint_url
        uri = self.settings["catalog_uri"]
        same_catalog = self.in_pyiceberg or _public_uri(own.catalog_uri) == uri
        if not same_catalog:
            prefix = f"spark.sql.catalog.{self.catalog['name']}."
            values["catalog_token"] = values["catalog_credential"] = None
            values["spark_conf"] = {
                name: value for name, value in own.spark_conf.items() if not name.startswith(prefix)
            }
        settings = ReceivedSettings.model_construct(
            own.model_fields_set | self.settings.keys(),
            **values,
            # The process's own Iceberg catalog may send it on to any S3 server, as it always does.
            s3_keys_for=None if same_s3 and same_catalog else own.s3_endpoint_url or AWS,
            in_pyiceberg=self.in_pyiceberg,
        )
        if _catalog_identity(catalog_config(settings)) != self.catalog:
            wanted = ", ".join(f"{name}={value}" for name, value in self.catalog.items())
            raise InputError(
                f"The pickled store's catalog {quoted(settings.catalog)} is unknown to this "
                "process, or is another catalog here.",
                f"Give it the pyiceberg configuration or PG variables that led to {wanted}.",
            )
        return settings

    def _with_login(self, name: str, own: Settings) -> str | None:
        """Return the URI of the catalog or registry, with this process's login for that server."""
        uri: str | None = self.settings[name]
        if uri is None or uri.startswith("sqlite:"):
            return uri
        variable, needed = env_variables_of(name)[0], name in self.logins
        if uri.startswith(_HTTP):
            is_own = _public_uri(own.catalog_uri) == uri
            if not needed or (is_own and _has_secret(own, name)):
                return own.catalog_uri if is_own else uri
            secret, how = "token", "and ODVS_CATALOG_TOKEN or ODVS_CATALOG_CREDENTIAL"
        else:
            if found := _postgres_login(sa.make_url(uri), [getattr(own, name), *_uris(own)]):
                return found
            # libpq would offer PGPASSWORD to any server.
            if not needed and not os.environ.get("PGPASSWORD"):
                return uri
            secret, how = "password", "with the password"
        raise InputError(
            f"A pickled store holds no secrets, and this process has no {secret} for {uri}.",
            f"In its environment or .env, set {variable} to that URI, {how}.",
        )


def _uris(settings: Settings) -> list[str | None]:
    """List the URIs of databases that a process has logins for, the last one by PGHOST."""
    by_libpq = "postgresql://" if os.environ.get("PGHOST") else None
    return [*(getattr(settings, name) for name in _DATABASES), by_libpq]


def _postgres_login(wanted: sa.URL, uris: list[str | None]) -> str | None:
    """Join a database's URL with the login of the first URI that names the same server."""
    for own in (_postgres_url(uri) for uri in uris if uri and uri.startswith("postgres")):
        if _server(own) == _server(wanted):
            login = own.difference_update_query([*_OF_SERVER, *_OF_TABLES]).query
            user = login.get("user") or own.username
            url = wanted.difference_update_query(["user"] if user else []).update_query_dict(login)
            url = url.set(username=own.username, password=own.password)
            return url.render_as_string(hide_password=False)
    return None


def _postgres_url(uri: str) -> sa.URL:
    """Parse a PostgreSQL URI, and add what libpq would take from the environment to find it."""
    url = sa.make_url(uri).set(drivername="postgresql")
    if "service" in url.query:
        return url
    if not (url.host or "host" in url.query) and (host := os.environ.get("PGHOST")):
        url = url.update_query_dict({"host": host})
    if not (url.database or "dbname" in url.query):
        url = url.set(database=os.environ.get("PGDATABASE"))
    if url.port or "port" in url.query:
        return url
    port = os.environ.get("PGPORT", "")
    if url.host:
        return url.set(port=int(port) if port.isdigit() else 5432)
    return url.update_query_dict({"port": port} if port else {})


def _server(url: sa.URL) -> dict[str, object]:
    """Return what tells a PostgreSQL server from others."""
    given = {name: value for name, value in url.query.items() if name in _OF_SERVER}
    return {"host": url.host, "port": str(url.port or 5432), **given}


def _has_secret(settings: Settings, name: str) -> bool:
    """Tell whether the settings give a password or a token for the server that one names."""
    uri = getattr(settings, name) or ""
    if uri.startswith(_HTTP):
        return bool(settings.catalog_token or settings.catalog_credential)
    url = sa.make_url(uri) if uri else None
    return url is not None and bool(url.password or {"password", "sslpassword"} & set(url.query))


def _public_uri(uri: str | None) -> str | None:
    """Return a URI without any secret, and such that it means the same in any process."""
    if uri is None:
        return None
    if uri.startswith(_HTTP):
        parts = urlsplit(uri)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    if uri.startswith("sqlite:"):
        file, mark, options = uri.removeprefix("sqlite:///").partition("?")
        return f"sqlite:///{Path(file).absolute()}{mark}{options}"
    url = _postgres_url(uri)
    query = {name: value for name, value in url.query.items() if name in _PUBLIC_PARAMETERS}
    public = sa.URL.create(
        "postgresql", url.username, None, url.host, url.port, url.database, query
    )
    return public.render_as_string()


def _catalog_identity(config: CatalogConfig) -> dict[str, str]:
    """Return what tells an Iceberg catalog and its warehouse from others, whoever logs in."""
    names = (*_CATALOG_PLACES, "client.region") if config.kind == GLUE else _CATALOG_PLACES
    found = {name: config.properties.get(name) for name in names}
    found |= {name: _public_uri(found[name]) for name in found if name.endswith(".endpoint")}
    found["warehouse"] = config.warehouse or config.properties.get("warehouse")
    uri = _public_uri(config.uri)
    if uri and uri.startswith("postgres"):
        url = sa.make_url(uri)
        found |= _server(url) | {"dbname": url.database}
        found |= {name: url.query[name] for name in _OF_TABLES if name in url.query}
    else:
        found["uri"] = uri
    found |= {"name": config.name, "type": config.kind}
    return {name: str(value) for name, value in found.items() if value}
