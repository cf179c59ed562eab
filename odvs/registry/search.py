"""Finding and counting entries. Nothing here opens a table of the warehouse."""

from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from odvs.registry.entry import Entry, entry_of
from odvs.registry.model import Name, RegistryModel, Text, Time
from odvs.registry.records import EntryRows, fold_for_search, label_key
from odvs.registry.tables import datasets, glossary, labels

# What a word scores, by the best place in which it is found. Anywhere else it scores 1.
_WEIGHTS = {"search_name": 8, "search_labels": 4, "search_columns": 2}
_WHOLE_NAME_SCORE = 1000
_Count = Annotated[int, Field(ge=0, lt=2**31)]
_Labels = Annotated[tuple[Name, ...], Field(max_length=50)]


class SearchRequest(RegistryModel):
    """The words, filters and page that a search of the registry asks for."""

    query: Annotated[Text, Field(max_length=500)] = ""
    tag: _Labels = ()
    column: _Labels = ()
    term: _Labels = ()
    external: bool | None = None
    limit: _Count | None = None
    offset: _Count = 0


class Page(RegistryModel):
    """One page of the entries that a search or a listing found.

    `total` counts the matches on all pages.
    """

    entries: tuple[Entry, ...]
    total: int
    offset: int
    limit: int | None


class Facets(RegistryModel):
    """The number of datasets that have each tag and each glossary term, the commonest first."""

    tags: dict[str, int]
    terms: dict[str, int]


class Stats(RegistryModel):
    """Totals over all the datasets in the registry.

    `described` counts those that have a description. `rows` and `size_bytes` add up the heads of
    main. `tags` counts datasets by tag, and `commits` counts attempts to commit by outcome.
    """

    datasets: int
    versioned: int
    external: int
    described: int
    rows: int
    size_bytes: int
    last_commit_at: Time | None
    glossary_terms: int
    tags: dict[str, int]
    commits: dict[str, int]


def search_entries(records: EntryRows, asked: SearchRequest) -> Page:
    """Find one page of the entries that have every word and label, the best match first."""
    words = list(dict.fromkeys(fold_for_search(asked.query).split()))
    conditions = _is_visible(records) + [_contains("search_text", word) for word in words]
    for kind in ("tag", "column", "term"):
        conditions += [has_label(records, kind, text) for text in getattr(asked, kind)]
    if asked.external is not None:
        conditions.append(datasets.c.external == asked.external)
    connection = records.connection
    # Names are sorted by code point, so that both databases give the same order.
    name = datasets.c.name.collate("BINARY" if connection.dialect.name == "sqlite" else "C")
    query = (
        sa.select(*(column for column in datasets.c if not column.name.startswith("search_")))
        .where(*conditions)
        .order_by(*([_score(words).desc()] if words else []), name)
        .limit(asked.limit)
        .offset(asked.offset)
    )
    total = connection.execute(sa.select(sa.func.count()).where(*conditions)).scalar_one()
    entries = tuple(map(entry_of, connection.execute(query).mappings()))
    return Page(entries=entries, total=total, offset=asked.offset, limit=asked.limit)


def has_label(records: EntryRows, kind: str, text: str) -> sa.ColumnElement[bool]:
    """Make the condition that an entry has this `tag`, `column` or `term`, whatever its case."""
    return datasets.c.name.in_(
        sa.select(labels.c.dataset).where(
            labels.c.namespace == records.namespace,
            labels.c.kind == kind,
            labels.c.folded == label_key(text),
        )
    )


def facets(records: EntryRows) -> Facets:
    """Count the visible entries that have each tag and each glossary term."""
    return Facets(tags=_count_labels(records, "tag"), terms=_count_labels(records, "term"))


def stats(records: EntryRows, commits: dict[str, int]) -> Stats:
    """Add up the visible entries' totals. `commits`, the counts by outcome, is passed through."""
    count, c = sa.func.count, datasets.c
    total, external, described, rows, size, last = records.connection.execute(
        sa.select(
            count(),
            count(sa.case((c.external, 1))),
            count(sa.case((c.description != "", 1))),
            sa.func.sum(c.row_count),
            sa.func.sum(c.size_bytes),
            sa.func.max(c.committed_at),
        ).where(*_is_visible(records))
    ).one()
    terms = sa.select(count()).where(glossary.c.namespace == records.namespace)
    return Stats(
        datasets=total,
        versioned=total - external,
        external=external,
        described=described,
        rows=rows or 0,
        size_bytes=size or 0,
        last_commit_at=last,
        glossary_terms=records.connection.execute(terms).scalar_one(),
        tags=_count_labels(records, "tag"),
        commits=commits,
    )


def _is_visible(records: EntryRows) -> list[sa.ColumnElement[bool]]:
    """Make the conditions that an entry is in this namespace and not hidden."""
    return [datasets.c.namespace == records.namespace, ~datasets.c.hidden]


def _contains(column: str, word: str) -> sa.ColumnElement[bool]:
    """Make the condition that a search column holds a word."""
    return datasets.c[column].contains(word, autoescape=True)


def _score(words: list[str]) -> sa.ColumnElement[Any]:
    """Make the SQL expression that ranks an entry by where the search's words occur in it."""
    score: sa.ColumnElement[Any] = sa.case(
        (datasets.c.name == "_".join(words), _WHOLE_NAME_SCORE), else_=0
    )
    for word in words:
        score += sa.case(*((_contains(c, word), weight) for c, weight in _WEIGHTS.items()), else_=1)
    return score


def _count_labels(records: EntryRows, kind: str) -> dict[str, int]:
    """Count the visible entries that have each label of a kind, the commonest first.

    Spellings that fold alike count as one, under the commonest.
    """
    query = (
        sa.select(labels.c.folded, labels.c.shown, sa.func.count())
        .where(labels.c.namespace == records.namespace, labels.c.kind == kind)
        .where(labels.c.dataset.in_(sa.select(datasets.c.name).where(*_is_visible(records))))
        .group_by(labels.c.folded, labels.c.shown)
    )
    spelling: dict[str, str] = {}
    counts: dict[str, int] = {}
    for key, shown, number in sorted(
        records.connection.execute(query), key=lambda r: (-r[2], r[1])
    ):
        name = spelling.setdefault(key, shown)
        counts[name] = counts.get(name, 0) + number
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
