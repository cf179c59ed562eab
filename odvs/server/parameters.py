"""The parameters and FastAPI dependencies that several routes share.

These are the store, the dataset in the path, its revisions, paging, and the If-Match header.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, time
from email.utils import format_datetime
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Header, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

import odvs
from odvs.catalog import Entry, EntryConflictError
from odvs.server.problems import RefusedError

MAX_ROWS = 10_000
_MAX_INT32 = 2**31 - 1

Offset = Annotated[int, Query(ge=0, le=_MAX_INT32)]
Limit = Annotated[int, Query(ge=0, le=1000)]
RowOffset = Annotated[int, Query(ge=0, le=2**53)]
RowLimit = Annotated[int, Query(ge=0, le=MAX_ROWS)]
# A value with an @ in it would name another dataset.
AT_PATTERN = r"^[^@]+$"
At = Annotated[
    str | None,
    Query(
        pattern=AT_PATTERN,
        description="A version, branch, snapshot id, time or range such as `1.x`.",
    ),
]
ExpectedRevision = Annotated[
    int | None,
    Field(ge=0, le=_MAX_INT32, description="Refuse with 409 unless it is still at this revision."),
]


class Body(BaseModel):
    """The base of request bodies, which refuses unknown fields."""

    model_config = ConfigDict(extra="forbid")


async def _store(request: Request) -> "odvs.Store":
    """Return the store that the app serves."""
    store: odvs.Store = request.app.state.store
    return store


Store = Annotated[odvs.Store, Depends(_store)]


def _entry(store: Store, dataset: Annotated[str, Path(description="Its id or name.")]) -> Entry:
    """Look up the registry entry of the dataset in the path."""
    try:
        return store.registry.info(dataset)
    except odvs.NotFoundError as error:
        if "@" not in dataset:
            raise
        raise odvs.NotFoundError(error.cause, "What follows an @ goes in ?at=.") from None


Dataset = Annotated[Entry, Depends(_entry)]


@dataclass(frozen=True)
class _Revisions:
    """A dependency that turns the path's dataset and an `at` value into a library revision."""

    store: Store
    entry: Dataset
    response: Response

    def named(self, at: str | None) -> str:
        """Return DATASET@AT, and add the retirement headers if `at` is an old major's range."""
        if at is None:
            return self.entry.stored_name
        if major := re.match(r"([0-9]{1,9})\.x($|~)", at):
            self._add_retirement_headers(int(major[1]))
        return f"{self.entry.stored_name}@{at}"

    def resolved(self, at: str | None) -> str:
        """Resolve `at` to DATASET@SNAPSHOT_ID, or raise NotFoundError for an external dataset.

        No later commit moves such a revision, and nothing takes it for a file's name.
        """
        if self.entry.external:
            raise odvs.NotFoundError(
                f'"{self.entry.name}" is external, and has no versions.',
                "Commit its rows to a dataset with odvs ingest.",
            )
        return f"{self.entry.stored_name}@{self.store.read(self.named(at)).snapshot_id}"

    def _add_retirement_headers(self, major: int) -> None:
        """Set the Sunset and ODVS-Warning headers if this major schema has a retirement date."""
        for kept in self.store.registry.kept_majors(self.entry.stored_name):
            if kept.major == major:
                sunset = datetime.combine(kept.retires, time(), UTC)
                self.response.headers["Sunset"] = format_datetime(sunset, usegmt=True)
                self.response.headers["ODVS-Warning"] = quote(kept.warning[:500].strip(), " :,@")


Revisions = Annotated[_Revisions, Depends()]


@dataclass(frozen=True)
class _Precondition:
    """A dependency that lets the If-Match header stop an edit from overwriting a newer one."""

    if_match: Annotated[
        str | None, Header(description="Refuse with 412 unless this is still its ETag.")
    ] = None

    @contextmanager
    def revision(self, stated: int | None = None, of: Entry | None = None) -> Iterator[int | None]:
        """Yield the revision that an edit expects to find: If-Match's, or else `stated`.

        With If-Match, a conflict in the block becomes a 412, unless it is a clash with another
        entry than `of`.
        """
        if self.if_match is None or self.if_match == "*":
            yield stated
            return
        # A proxy that compresses marks an ETag as weak.
        if not (tag := re.fullmatch(r'(?:W/)?"([0-9]{1,9})"', self.if_match)):
            raise RefusedError(
                "stale", "If-Match is not an ETag of this server.", 'Send one, with quotes: "3".'
            )
        if stated not in (None, int(tag[1])):
            raise odvs.InputError("If-Match and the revision in the body differ.", "Send one.")
        try:
            yield int(tag[1])
        except odvs.ConflictError as error:
            entry = error.entry if isinstance(error, EntryConflictError) else None
            if entry and of and entry.id != of.id:
                raise
            raise RefusedError("stale", error.cause, error.remedy, entry) from None


Precondition = Annotated[_Precondition, Depends()]


def set_etag(response: Response, revision: int) -> None:
    """Send a revision number as the response's ETag."""
    response.headers["ETag"] = f'"{revision}"'
