"""An Iceberg REST catalog."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import pydantic
from pyiceberg import exceptions
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.io import FileIO
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableResponse, StagedTable, Table, update
from pyiceberg.typedef import Properties
from pyiceberg.types import LongType, NestedField

from odvs.errors import InputError, StorageError
from odvs.io.vended_keys import KEY_PROPERTIES, SOURCE_PROPERTY, KeySource
from odvs.storage.catalog.config import CatalogConfig
from odvs.storage.catalog.service import (
    CatalogCommit,
    CatalogService,
    Identifier,
    is_snapshot_conflict,
)
from odvs.storage.files.file_io import WarehouseIO
from odvs.storage.files.table_files import TableFiles
from odvs.storage.pyiceberg_private import LoadedTable, RestHooks, table_of

_CONNECT_SECONDS, _ANSWER_SECONDS = 5, 60
_MAX_REASON_LENGTH = 300
_SECRETS = ("token", "credential")
_LOGIN_ERRORS = (
    exceptions.AuthorizationExpiredError,
    exceptions.ForbiddenError,
    exceptions.OAuthError,
    exceptions.UnauthorizedError,
)
# The errors of requests are OSErrors, and a page that is not the API's does not validate.
_NO_ANSWER_ERRORS = (OSError, pydantic.ValidationError)
_FAILURES = (
    exceptions.RESTError,
    exceptions.NoSuchNamespaceError,
    exceptions.ValidationError,
    NotImplementedError,
    *_NO_ANSWER_ERRORS,
)


class _RestCatalog(RestHooks, RestCatalog):
    """pyiceberg's REST catalog, with timeouts, ODVS's file access and renewable storage keys."""

    def __init__(self, config: CatalogConfig) -> None:
        self._config, uri = config, (config.uri or "").rstrip("/")
        defaults: dict[str, Any] = {"oauth2-server-uri": f"{uri}/v1/oauth/tokens"}
        if config.properties.keys().isdisjoint(_SECRETS):
            # Without this, pyiceberg would send the header "Bearer None".
            defaults["auth"] = {"type": "noop"}
        super().__init__(config.name, uri=uri, **defaults | config.properties)

    def prepare_session(self, session: Any) -> None:
        # A store that nobody closes must hold no connection.
        session.headers["Connection"] = "close"
        session.request = partial(session.request, timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS))

    def file_io(self, properties: Properties) -> FileIO:
        # ODVS uses its own FileIO, whichever class the server names.
        return WarehouseIO({**self.properties, **properties})

    def load_table(self, identifier: Any) -> Table:
        """Load a table, and raise ValueError if its metadata is not valid."""
        try:
            return super().load_table(identifier)
        except (pydantic.ValidationError, exceptions.ValidationError) as error:
            # The server has answered as a catalog before, so the fault is this table's.
            raise ValueError(str(error)) from None

    def after_loading(self, table: LoadedTable) -> LoadedTable:
        """Let a table's FileIO renew its storage keys, if the server has handed some out."""
        properties, key_id = table.io.properties, KEY_PROPERTIES[0]
        if properties.get(key_id) != self._config.properties.get(key_id):
            is_staged = isinstance(table, StagedTable)
            ask = partial(
                _fetch_storage_keys, self._config, table.name(), table.location(), is_staged
            )
            properties[SOURCE_PROPERTY] = KeySource(table.location(), dict(properties), ask)
        return table

    def stage(self, identifier: Identifier, location: str | None) -> Table:
        """Have the server prepare a new table, which does not exist until its first commit."""
        # Only the location, id and keys are wanted. The commit brings the real schema.
        schema = Schema(NestedField(1, "pending", LongType()))
        return table_of(self.create_table_transaction(identifier, schema, location))


class RestService(CatalogService):
    """An Iceberg catalog behind a REST server."""

    def __init__(self, config: CatalogConfig) -> None:
        self._config = config

    @cached_property
    def iceberg(self) -> _RestCatalog:
        try:
            return _RestCatalog(self._config)
        except _NO_ANSWER_ERRORS:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The options of the REST catalog are not valid: {self._reason(error)}",
                f"Check {self._config.origin or 'what the server sends as its configuration'}.",
            ) from None
        except AttributeError:
            # pyiceberg's signer fails in this way when AWS's credential chain has no keys.
            if "rest.sigv4-enabled" not in self._config.properties:
                raise
            raise exceptions.UnauthorizedError("there are no AWS keys to sign with") from None

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            origin = self._config.origin
            named_by = origin or "ODVS_CATALOG_URI and ODVS_CATALOG_WAREHOUSE"
            remedy = f"Check {named_by}, and that the server is up."
            if isinstance(error, _LOGIN_ERRORS):
                login = "ODVS_CATALOG_TOKEN or ODVS_CATALOG_CREDENTIAL"
                login = f"the login of {origin}" if origin else login
                remedy = f"Check {login}, and what it may do."
            # No cause is chained: a server's answer may quote the token.
            raise StorageError(
                f"The REST catalog at {self._config.uri} failed: {self._reason(error)}", remedy
            ) from None

    def require_versions(self) -> None:
        """Refuse to change a Nessie catalog, which cannot keep a table's tags and branches."""
        with self.errors():
            is_nessie = self.iceberg.properties.get("nessie.is-nessie-catalog") == "true"
        if is_nessie:
            raise StorageError(
                f"The catalog at {self._config.uri} is Nessie, which refuses every branch and tag "
                "of a table but main. So it cannot keep versions, and ODVS only reads it.",
                "Nothing was changed. Export the table, and ingest that into another catalog.",
            )

    def is_set_up_race(self, error: Exception) -> bool:
        # Iceberg's own server answers so when a namespace is made twice at once.
        return isinstance(error, exceptions.ServerError)

    def files_for_new_table(self, identifier: Identifier, location: str | None) -> TableFiles:
        with self.errors():
            try:
                table = self.iceberg.stage(identifier, location)
            except exceptions.TableAlreadyExistsError:
                # A rival has just made it. The commit will lose, and start again on that table.
                table = self.iceberg.load_table(identifier)
        return TableFiles(table.io, table.location(), table)

    def commit(self, sent: CatalogCommit) -> CommitTableResponse | None:
        """Send a commit to the REST server, and return None if another writer came first."""
        try:
            self.require_versions()
        except StorageError:
            sent.never_left = True
            raise
        with self.errors():
            try:
                return self.iceberg.commit_table(
                    sent.table, sent.requirements, _updates_for_java(sent)
                )
            except exceptions.CommitFailedException:
                return None
            except exceptions.BadRequestError as error:
                # Older servers answer so when a commit has landed on another branch meanwhile.
                if is_snapshot_conflict(error):
                    return None
                raise
            except (
                exceptions.CommitStateUnknownException,
                exceptions.ServiceUnavailableError,
                *_NO_ANSWER_ERRORS,
            ):
                sent.unanswered = True
                raise

    def _reason(self, error: BaseException) -> str:
        """Describe a failure in one short line, with the token and credential masked."""
        if isinstance(error, pydantic.ValidationError | exceptions.ValidationError):
            return "its answer is not that of an Iceberg REST catalog"
        if isinstance(error, OSError):
            # "Connection refused" lies under three layers of wrapping.
            while (inner := error.__cause__ or error.__context__) is not None:
                error = inner
        reason = " ".join(str(error).split())
        for secret in filter(None, map(self._config.properties.get, _SECRETS)):
            reason = reason.replace(secret.split(":", 1)[-1] or secret, "***")
        return reason[:_MAX_REASON_LENGTH]


def _fetch_storage_keys(
    config: CatalogConfig, identifier: Identifier, location: str, is_staged: bool
) -> Properties:
    """Ask the REST catalog for fresh storage keys for a table.

    The endpoint for keys is optional, and may not know a staged table, so loading the table and
    staging it again are tried next.
    """
    service = RestService(config)
    with service.errors():
        catalog = service.iceberg
        with suppress(NotImplementedError, exceptions.NoSuchTableError):
            if keys := catalog.load_credentials(identifier, f"{location}/"):
                return keys
        with suppress(exceptions.NoSuchTableError):
            return catalog.load_table(identifier).io.properties
        return catalog.stage(identifier, location).io.properties if is_staged else {}


def _updates_for_java(sent: CatalogCommit) -> tuple[update.TableUpdate, ...]:
    """Rearrange a commit's updates so that a Java server accepts a branch's spec or sort order.

    Java binds a new one to the current schema, which may lack the branch's columns. So the branch's
    schema is current while they are added, within the one commit.
    """
    bound = [
        u
        for u in sent.updates
        if isinstance(u, update.AddSortOrderUpdate | update.AddPartitionSpecUpdate)
    ]
    if not bound or any(isinstance(u, update.SetCurrentSchemaUpdate) for u in sent.updates):
        return sent.updates
    (snapshot,) = (u.snapshot for u in sent.updates if isinstance(u, update.AddSnapshotUpdate))
    return (
        *(u for u in sent.updates if u not in bound),
        update.SetCurrentSchemaUpdate(schema_id=snapshot.schema_id),
        *bound,
        update.SetCurrentSchemaUpdate(schema_id=sent.table.metadata.current_schema_id),
    )
