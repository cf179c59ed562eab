"""`store.registry`: describing and finding datasets."""

import builtins
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from odvs.catalog import entries, export, rebuild, register
from odvs.catalog.entries import Reference
from odvs.catalog.export import Moved
from odvs.catalog.publishing import Publishing
from odvs.catalog.rebuild import Rebuilt
from odvs.errors import storage_errors
from odvs.registry import counters, glossary, search
from odvs.registry.constraints import Constraints
from odvs.registry.counters import CommitCounts
from odvs.registry.entry import Entry, TermUse
from odvs.registry.glossary import Term
from odvs.registry.search import Facets, Page, Stats
from odvs.versions.user_files import Location

Labels = str | Sequence[str] | None


class Catalog(Publishing):
    """Made by `Store.registry`. A `dataset` is a name or an entry's id.

    With a `revision`, a change raises EntryConflictError unless the entry is still at that one.
    """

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
        return register.register(self._backend, dataset, text, fields, detect, vet)

    @storage_errors()
    def info(self, dataset: Reference) -> Entry:
        return entries.get(self._backend, dataset)

    def lookup(self, source: Location) -> Entry:
        """The dataset that has this source, in any spelling."""
        return entries.lookup(self._backend, os.fspath(source))

    @storage_errors()
    def sample(self, dataset: Reference, rows: int = 5) -> builtins.list[dict[str, Any]]:
        """The entry's sample rows, or else the first rows of a versioned dataset, as text."""
        return entries.sample(self._backend, dataset, rows)

    def list(
        self,
        *,
        tag: Labels = None,
        external: bool | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Page:
        """In order of name."""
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
        """The entries that have every word, tag, column and term, the best match first."""
        labels = {"tag": tag, "column": column, "term": term}
        asked = search.Search.given(
            {
                name: [given] if isinstance(given, str) else given
                for name, given in labels.items()
                if given
            }
            | {"query": query or "", "external": external, "limit": limit, "offset": offset}
        )
        with self._backend.registry.reading() as records:
            return search.search(records, asked)

    def facets(self) -> Facets:
        """Every tag and term that is in use."""
        with self._backend.registry.reading() as records:
            return search.facets(records)

    def stats(self) -> Stats:
        with self._backend.registry.reading() as records:
            return search.stats(records, counters.by_outcome(records))

    def commit_counts(self) -> builtins.list[CommitCounts]:
        """Each dataset's running totals, over every process that uses this registry."""
        with self._backend.registry.reading() as records:
            return counters.all_counts(records)

    def edit(self, dataset: Reference, *, revision: int | None = None, **fields: Any) -> Entry:
        """Replace the given fields of `Edits`. None empties one."""
        return self._edit(dataset, lambda _: fields, revision)

    def constrain(
        self, dataset: Reference, *, drop: bool = False, revision: int | None = None, **rules: Any
    ) -> Entry:
        """Add or drop `rules`, the fields of `Constraints`. The head must keep those added."""
        given = Constraints.given(rules)
        return self._edit(
            dataset,
            lambda entry: {"constraints": entries.constrained(self._backend, entry, given, drop)},
            revision,
        )

    @storage_errors()
    def delete(self, dataset: Reference, *, revision: int | None = None) -> Entry:
        """Remove the entry and return it. No version or constraint is touched."""
        return entries.delete(self._backend, dataset, revision)

    def glossary(self) -> builtins.list[Term]:
        with self._backend.registry.reading() as records:
            return glossary.terms(records)

    def define(self, term: str, definition: str, *, revision: int | None = None) -> Term:
        """Add a term to the glossary, or change its definition."""
        given = Term.given({"term": term, "definition": definition})
        with self._backend.registry.writing() as records:
            return glossary.define(records, given, revision)

    def undefine(self, term: str, *, force: bool = False) -> Term:
        """Remove a term. One that is in use needs `force`, which detaches it everywhere."""
        name = Term.given({"term": term}).term
        with self._backend.registry.writing() as records:
            return glossary.undefine(records, name, force)

    def attach(self, dataset: Reference, term: str, column: str | None = None) -> Entry:
        """Put a term of the glossary on the dataset, or on one of its columns."""
        use = TermUse.given({"term": term, "column": column})
        return self._edit(dataset, lambda entry: {"terms": [*entry.terms, use]})

    def detach(self, dataset: Reference, term: str, column: str | None = None) -> Entry:
        use = TermUse.given({"term": term, "column": column})
        return self._edit(dataset, lambda entry: {"terms": entries.without_term(entry, use)})

    @storage_errors()
    def rebuild(self) -> Rebuilt:
        """Index every dataset of the catalog again. What people have edited stays."""
        rebuilt = rebuild.rebuild(self._backend)
        self._index_lineage(but=rebuilt.failed)
        return rebuilt

    def export(self, output: Location) -> Moved:
        """Write all that the registry holds to a JSON file."""
        return export.export(self._backend, output)

    @storage_errors()
    def import_(self, file: Location, *, replace: bool = False) -> Moved:
        """Take in an export, all or nothing. `replace` lets it overwrite entries that differ."""
        return export.import_file(self._backend, file, replace)

    def dump(self) -> dict[str, Any]:
        """What `export` writes."""
        return export.dump(self._backend)

    @storage_errors()
    def load(self, document: Mapping[str, Any], *, replace: bool = False) -> Moved:
        """`import_` for what `dump` returns."""
        return export.load(self._backend, document, replace)

    @storage_errors()
    def _edit(
        self,
        dataset: Reference,
        change: Callable[[Entry], Mapping[str, Any]],
        revision: int | None = None,
    ) -> Entry:
        return entries.edit(self._backend, dataset, change, revision)
