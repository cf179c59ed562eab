"""Which Iceberg catalog to use, by ODVS's own variables or by pyiceberg's configuration."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pyiceberg.utils.config import Config

from odvs.errors import InputError
from odvs.io.aws import AwsOptions
from odvs.io.databases import Database
from odvs.io.s3 import s3_properties
from odvs.names import listed, quoted, suggestion
from odvs.settings import DEFAULT_CATALOG, ReceivedSettings, Settings, check_catalog_uri

SQL, REST, GLUE = "sql", "rest", "glue"
_PROFILE = "client.profile-name"
_KEYS = ("client.access-key-id", "client.secret-access-key", "client.session-token")
# ODVS's S3 client would pass over these, and use other keys than the configuration means.
_UNSUPPORTED_LOGINS = ("s3.role-arn", "client.role-arn", "s3.profile-name", "s3.signer")
# The first three are ODVS's to choose, and the last would hide commits from it.
_IGNORED_OPTIONS = ("type", "uri", "py-io-impl", "snapshot-loading-mode")


@dataclass(frozen=True)
class CatalogConfig:
    """The name, kind, address and options of an Iceberg catalog."""

    name: str
    kind: str
    # None for Glue, and for the catalog in the home.
    uri: str | None = field(repr=False)
    # These go to pyiceberg's catalog, and to the FileIO of its tables.
    properties: dict[str, Any] = field(repr=False)
    # Where the user configured it, as messages name that. It is None for ODVS's own variables.
    origin: str | None = None

    @property
    def in_home(self) -> bool:
        """Whether this is the default SQLite catalog in the ODVS home."""
        return self.kind == SQL and self.uri is None

    @property
    def warehouse(self) -> str | None:
        """The location that is configured for the Iceberg catalog's new tables, if any.

        It is None for a REST catalog, whose server chooses.
        """
        given = None if self.kind == REST else self.properties.get("warehouse")
        return as_uri(given) if given else None

    def database(self, settings: Settings) -> Database:
        """Return the SQLite or PostgreSQL database that holds a SQL catalog."""
        variable = self.origin or "ODVS_CATALOG_URI"
        return Database(settings, "catalog", variable, self.uri, settings.home / "catalog.db")


def catalog_config(settings: Settings) -> CatalogConfig:
    """Work out from the settings which Iceberg catalog to use, and with what options.

    pyiceberg's own configuration is consulted only if ODVS_CATALOG_NAME is set and ODVS_CATALOG_URI
    is not.
    """
    if (
        settings.catalog_name
        and not settings.catalog_uri
        and (not isinstance(settings, ReceivedSettings) or settings.in_pyiceberg)
        and (entry := _pyiceberg_entry(settings.catalog))
    ):
        return _config_from_pyiceberg(settings, entry)
    token, credential = settings.catalog_token, settings.catalog_credential
    given = {"warehouse": settings.catalog_warehouse if settings.catalog_name else None}
    if settings.has_rest_catalog:
        given = {
            "warehouse": settings.catalog_warehouse,
            "scope": settings.catalog_scope,
            "oauth2-server-uri": settings.catalog_oauth_uri,
            "token": token.get_secret_value() if token else None,
            "credential": credential.get_secret_value() if credential else None,
        }
    properties = s3_properties(settings) | {name: value for name, value in given.items() if value}
    kind = REST if settings.has_rest_catalog else SQL
    return CatalogConfig(settings.catalog, kind, settings.catalog_uri, properties)


def own_warehouse(settings: Settings, config: CatalogConfig) -> str | None:
    """Return the URI of ODVS's own warehouse: the S3 bucket, or a folder in the home.

    Returns None if the Iceberg catalog has a warehouse of its own, or chooses the locations.
    """
    if config.warehouse:
        return None
    if settings.s3_bucket:
        return f"s3://{settings.s3_bucket}"
    if config.kind != SQL:
        return None
    if found := set("#?%") & set(str(settings.home)):
        raise InputError(
            f"The ODVS home {settings.home} has {listed(sorted(found))} in its path, which "
            "Iceberg's readers take for part of a URL.",
            "Set ODVS_HOME to a path without #, ? and %.",
        )
    return f"file://{(settings.home / 'warehouse').as_posix()}"


def as_uri(location: str) -> str:
    """Normalize a location to a URI. Engines write a folder as file:/a, file:///a or /a."""
    if re.match(r"(?!file:)\w+://", location):
        return location.rstrip("/")
    return f"file://{Path(re.sub('^file:(//)?', '', location)).absolute().as_posix()}"


def _pyiceberg_entry(name: str) -> dict[str, Any] | None:
    """Look a catalog up in pyiceberg's configuration, and refuse a name that seems mistyped."""
    try:
        config = Config()
        entry, known = config.get_catalog_config(name), config.get_known_catalogs()
    except ValueError as error:
        raise InputError(f"pyiceberg's configuration is not valid: {error}") from error
    # Without this check, a mistyped name would send commits to the catalog in the home.
    if entry is None and known and name != DEFAULT_CATALOG:
        raise InputError(
            f"ODVS_CATALOG_NAME is {quoted(name)}, but pyiceberg's configuration has only "
            f"{listed(known)}.",
            f"{suggestion(name, known)}For a catalog that it lacks, set ODVS_CATALOG_URI too.",
        )
    return entry


def _config_from_pyiceberg(settings: Settings, entry: dict[str, Any]) -> CatalogConfig:
    """Check a catalog's entry in pyiceberg's configuration, and add ODVS's S3 settings to it."""
    origin = f"catalog {quoted(settings.catalog)} in pyiceberg's configuration"
    uri = str(entry.get("uri", ""))
    implied = REST if uri.startswith("http") else "hive" if uri.startswith("thrift") else SQL
    kind = str(entry.get("py-catalog-impl") or entry.get("type") or implied).lower()
    if kind not in (SQL, REST, GLUE):
        raise InputError(
            f"The {origin} has the type {quoted(kind)}. ODVS works with sql, rest and glue.",
            "Reach it through an Iceberg REST server, and name that.",
        )
    if kind != GLUE:
        try:
            check_catalog_uri(uri)
        except ValueError as error:
            raise InputError(f"The uri of {origin} is not valid: {error}.") from None
        if (kind == REST) != (implied == REST):
            raise InputError(f"The uri of {origin} is not one of a {kind} catalog.")
    if unsupported := [name for name in _UNSUPPORTED_LOGINS if name in entry]:
        raise InputError(
            f"The {origin} sets {unsupported[0]}, which ODVS does not support.",
            f"Give it keys, or name an AWS profile as {_PROFILE}. That may assume a role.",
        )
    profile = entry.get(_PROFILE)
    inherited = s3_properties(
        settings.model_copy(update={"aws_profile": profile} if profile else {})
    )
    if profile or _KEYS[0] in entry:
        inherited = {name: value for name, value in inherited.items() if name not in _KEYS}
    elif (kind == GLUE or "rest.sigv4-enabled" in entry) and (
        ours := AwsOptions.of(settings).profile
    ):
        inherited[_PROFILE] = ours
    own = {name: value for name, value in entry.items() if value and name not in _IGNORED_OPTIONS}
    return CatalogConfig(settings.catalog, kind, uri or None, inherited | own, origin)
