"""`store.registry`: the public methods that describe, find and document datasets."""

import builtins
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

from odvs.backend import Backend
from odvs.catalog import entries, export, locations, rebuild, register
from odvs.catalog.entries import NameOrId
from odvs.catalog.export import Moved
from odvs.catalog.hub.card import Card, make_card
from odvs.catalog.lineage_graph import Lineage, trace_lineage
from odvs.catalog.locations import AssetLocation, Partition
from odvs.catalog.profile import Profile, profile_snapshot
from odvs.catalog.rebuild import Rebuilt
from odvs.catalog.schema_versions import (
    KeptMajor,
    Versions,
    end_major,
    keep_major,
    list_kept_majors,
    list_versions,
)
from odvs.catalog.usage import DeclaredQuery, PipelineUses, declare_queries, find_uses
from odvs.errors import storage_errors
from odvs.registry import counters, glossary, search
from odvs.registry.constraints import Constraints
from odvs.registry.counters import CommitCounts
from odvs.registry.entry import Entry, TermUse
from odvs.registry.glossary import Term
from odvs.registry.lineage_index import rebuild_index
from odvs.registry.search import Facets, Page, Stats
from odvs.results import ResultList
from odvs.versions.external_datasets import ExternalDataset, dataset_of, snapshot_of
from odvs.versions.user_files import Location

Labels = str | Sequence[str] | None


class Catalog:
    """The registry of a store, in which people describe and find datasets: `store.registry`.

    The methods on entries take a `dataset` by name or by its entry's id. Those on versions, such as
    `locate`, `lineage`, `profile` and `card`, also take a revision, as in `sales@v1`.

    If a change is given the entry's `revision`, it raises EntryConflictError when someone has
    edited the entry since.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @storage_errors()
    def register(
        self,
        dataset: str,
        source: Location | None = None,
        *,
        detect: bool = True,
        vet: Callable[[str], object] | None = None,
        **fields: Any,
    ) -> Entry:
        """Add an external dataset or, without a source, describe one that exists.

        `fields` are those of `Edits`. A source or name that is taken raises EntryConflictError,
        whose `entry` is the one to `edit` instead. Without `schema_fields` the source is opened
        to detect them, unless `detect` is false. `vet` is first called with each address that
        would be opened, also after a link or a redirect, and refuses the registration by raising.
        """
        text = os.fspath(source) if isinstance(source, os.PathLike) else source
        return register.register_dataset(self._backend, dataset, text, fields, detect, vet)

    @storage_errors()
    def info(self, dataset: NameOrId) -> Entry:
        """Return a dataset's entry: its description, tags, columns, constraints and head."""
        return entries.get_entry(self._backend, dataset)

    def lookup(self, source: Location) -> Entry:
        """Return the entry of the dataset that has this source, however the source is spelled."""
        return entries.entry_with_source(self._backend, os.fspath(source))

    @storage_errors()
    def sample(self, dataset: NameOrId, rows: int = 5) -> builtins.list[dict[str, Any]]:
        """Return the entry's sample rows, or else a versioned dataset's first rows as text."""
        return entries.sample_rows(self._backend, dataset, rows)

    def list(
        self,
        *,
        tag: Labels = None,
        external: bool | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Page:
        """List the entries in order of name, or only those that have every given tag.

        `external` keeps only the external datasets if true, and only the versioned ones if false.
        """
        return self.search(tag=tag, external=external, limit=limit, offset=offset)

    def search(
        self,
        query: str | None = None,
        *,
        tag: Labels = None,
        column: Labels = None,
        term: Labels = None,
        external: bool | None = None,
        limit: int | None = 20,
        offset: int = 0,
    ) -> Page:
        """Find the entries that have every given word, tag, column and term, best match first."""
        labels = {"tag": tag, "column": column, "term": term}
        asked = search.SearchRequest.given(
            {
                name: [given] if isinstance(given, str) else given
                for name, given in labels.items()
                if given
            }
            | {"query": query or "", "external": external, "limit": limit, "offset": offset}
        )
        with self._backend.registry.reading() as records:
            return search.search_entries(records, asked)

    def facets(self) -> Facets:
        """Count the datasets that have each tag and each glossary term."""
        with self._backend.registry.reading() as records:
            return search.facets(records)

    def stats(self) -> Stats:
        """Return the registry's totals of datasets, rows, bytes, tags and commits."""
        with self._backend.registry.reading() as records:
            return search.stats(records, counters.commits_by_outcome(records))

    def commit_counts(self) -> builtins.list[CommitCounts]:
        """List each dataset's running totals of commits, from all processes of the store."""
        with self._backend.registry.reading() as records:
            return ResultList(counters.all_counts(records))

    def edit(self, dataset: NameOrId, *, revision: int | None = None, **fields: Any) -> Entry:
        """Change a dataset's entry, and return it.

        `fields` are those of `Edits`, such as `description` and `tags`. Each replaces the whole
        field, and None empties it.
        """
        return self._edit(dataset, lambda _: fields, revision)

    def constrain(
        self, dataset: NameOrId, *, drop: bool = False, revision: int | None = None, **rules: Any
    ) -> Entry:
        """Add constraints to a dataset or, with `drop`, remove them.

        `rules` are the fields of `Constraints`, such as `not_null` and `foreign_keys`. New ones are
        refused if the rows of main break them.
        """
        given = Constraints.given(rules)
        return self._edit(
            dataset,
            lambda entry: {
                "constraints": entries.changed_constraints(self._backend, entry, given, drop)
            },
            revision,
        )

    @storage_errors()
    def delete(self, dataset: NameOrId, *, revision: int | None = None) -> Entry:
        """Remove a dataset's entry, and return it. No version or constraint is touched."""
        return entries.delete_entry(self._backend, dataset, revision)

    def glossary(self) -> builtins.list[Term]:
        """List the glossary's terms and their definitions, in order of name."""
        with self._backend.registry.reading() as records:
            return ResultList(glossary.list_terms(records))

    def define(self, term: str, definition: str, *, revision: int | None = None) -> Term:
        """Add a term to the glossary, or change its definition."""
        given = Term.given({"term": term, "definition": definition})
        with self._backend.registry.writing() as records:
            return glossary.define(records, given, revision)

    def undefine(self, term: str, *, force: bool = False) -> Term:
        """Remove a term from the glossary.

        One that is in use needs `force`, which detaches it everywhere.
        """
        name = Term.given({"term": term}).term
        with self._backend.registry.writing() as records:
            return glossary.undefine(records, name, force)

    def attach(self, dataset: NameOrId, term: str, column: str | None = None) -> Entry:
        """Put a term of the glossary on the dataset, or on one of its columns."""
        use = TermUse.given({"term": term, "column": column})
        return self._edit(dataset, lambda entry: {"terms": [*entry.terms, use]})

    def detach(self, dataset: NameOrId, term: str, column: str | None = None) -> Entry:
        """Take a term of the glossary off the dataset, or off one of its columns."""
        use = TermUse.given({"term": term, "column": column})
        return self._edit(dataset, lambda entry: {"terms": entries.without_term(entry, use)})

    @storage_errors()
    def rebuild(self) -> Rebuilt:
        """Index every dataset of the Iceberg catalog again. What people have edited stays."""
        rebuilt = rebuild.rebuild_registry(self._backend)
        self._index_lineage(but=rebuilt.failed)
        return rebuilt

    def export(self, output: Location) -> Moved:
        """Write all that the registry holds to a JSON file."""
        return export.export_file(self._backend, output)

    @storage_errors()
    def import_(self, file: Location, *, replace: bool = False) -> Moved:
        """Import a file that `export` wrote, all or nothing.

        An entry or term that differs from the file's is overwritten only with `replace`.
        """
        return export.import_file(self._backend, file, replace)

    def dump(self) -> dict[str, Any]:
        """Return all that the registry holds, as the document that `export` writes."""
        return export.dump_registry(self._backend)

    @storage_errors()
    def load(self, document: Mapping[str, Any], *, replace: bool = False) -> Moved:
        """Import a document that `dump` returned, as `import_` does a file."""
        return export.import_document(self._backend, document, replace)

    @storage_errors()
    def versions(self, dataset: str) -> Versions:
        """List a dataset's commits, its schema versions with their changes, and its kept majors."""
        return list_versions(self._backend, dataset)

    @storage_errors()
    def kept_majors(self, dataset: str) -> builtins.list[KeptMajor]:
        """List the old major schema versions that a dataset keeps on branches, newest first."""
        found = dataset_of(self._backend, dataset)
        return [] if isinstance(found, ExternalDataset) else ResultList(list_kept_majors(found[0]))

    @storage_errors()
    def keep_major(
        self,
        dataset: str,
        *,
        retires: date | str | None = None,
        notice: str | None = None,
        branch: str | None = None,
    ) -> KeptMajor:
        """Keep an old major schema version, `DATASET@1.x`, on a branch until the date `retires`.

        Call it again to change the date, the branch, or the `notice` that readers are shown.
        """
        return keep_major(self._backend, dataset, retires, notice, branch)

    @storage_errors()
    def end_major(self, dataset: str) -> KeptMajor:
        """Retire a kept major schema version, `DATASET@1.x`, today.

        It can still be read, but takes no more commits.
        """
        return end_major(self._backend, dataset)

    @storage_errors()
    def locate(self, dataset: str, *, partition: Partition | None = None) -> AssetLocation:
        """Find the Iceberg table, snapshot and files that hold a revision, or one partition of it.

        For an external dataset, this is the location that was registered, or else its source.
        """
        if isinstance(found := dataset_of(self._backend, dataset), ExternalDataset):
            return locations.locate_external(self._backend, found, partition)
        return locations.locate(self._backend, *found, partition)

    @storage_errors()
    def locations(self, dataset: str) -> builtins.list[AssetLocation]:
        """List the locations that are registered for an external dataset, newest schema first."""
        found = dataset_of(self._backend, dataset)
        return (
            ResultList(locations.locations_of(self._backend, found))
            if isinstance(found, ExternalDataset)
            else []
        )

    @storage_errors()
    def register_location(
        self,
        dataset: str,
        *,
        partition: Partition | None = None,
        table: str | None = None,
        snapshot_id: int | str | None = None,
        metadata_location: str | None = None,
        data_files: Sequence[str] = (),
        delete_files: Sequence[str] = (),
    ) -> AssetLocation:
        """Record where `DATASET@MAJOR.MINOR` of an external dataset lies. Nothing there is read."""
        place = table, snapshot_id, metadata_location, data_files, delete_files
        return locations.register_location(self._backend, dataset, partition, *place)

    @storage_errors()
    def remove_location(self, dataset: str, *, partition: Partition | None = None) -> AssetLocation:
        """Remove the location of an external dataset's `DATASET@MAJOR.MINOR`, and return it."""
        return locations.remove_location(self._backend, dataset, partition)

    @storage_errors()
    def lineage(self, dataset: str, *, depth: int = 10) -> Lineage:
        """Trace a version back to its sources and steps, and on to what was derived from it.

        `depth` is the most versions to follow in each direction.
        """
        return trace_lineage(self._backend, dataset, depth)

    @storage_errors()
    def pipelines(self, dataset: str) -> PipelineUses:
        """List the pipelines, queries and jobs that read or write a dataset.

        The jobs that Marquez knows are included, if it is set up.
        """
        return find_uses(self._backend, dataset)

    @storage_errors()
    def profile(self, dataset: str) -> Profile:
        """Compute exact statistics of each column.

        The first call for a commit reads all its rows.
        """
        return profile_snapshot(self._backend, snapshot_of(self._backend, dataset))

    @storage_errors()
    def card(
        self, dataset: str, *, license: str | None = None, output: Location | None = None
    ) -> Card:
        """Make a Hugging Face dataset card for a version, and write it to `output` if given.

        `license` takes the place of the entry's.
        """
        return make_card(self._backend, dataset, license, output)

    @storage_errors()
    def declare_queries(self, queries: Sequence[DeclaredQuery]) -> None:
        """Record all the queries that an orchestrator is to run, in place of those it gave before.

        `pipelines` then lists them, even before they have run.
        """
        declare_queries(self._backend, queries)

    @storage_errors()
    def rebuild_lineage(self) -> int:
        """Index again what every commit read, and return how many commits a query made."""
        return self._index_lineage(but=())

    def _index_lineage(self, but: Sequence[str]) -> int:
        """Rebuild the lineage index from all tables but these, and count the derived commits."""
        catalog = self._backend.catalog
        names = {*catalog.names(), *self._backend.datasets_elsewhere()}
        tables, _ = catalog.load_each(sorted(names - set(but)))
        return rebuild_index(self._backend.settings, tables)

    @storage_errors()
    def _edit(
        self,
        dataset: NameOrId,
        change: Callable[[Entry], Mapping[str, Any]],
        revision: int | None = None,
    ) -> Entry:
        """Apply the edits that `change` returns for a dataset's entry."""
        return entries.edit_entry(self._backend, dataset, change, revision)
