"""The glossary: terms with definitions, which entries attach to datasets and columns."""

import sqlalchemy as sa

from odvs.errors import ConflictError, NotFoundError
from odvs.names import counted, quoted, suggestion
from odvs.registry.model import RegistryModel, Text, Word
from odvs.registry.records import EntryRows, label_key
from odvs.registry.search import facets, has_label
from odvs.registry.tables import glossary


class Term(RegistryModel):
    """A term of the glossary, with its definition.

    `revision` rises with each change, and `datasets` counts the datasets that have the term, on a
    column or as a whole.
    """

    term: Word
    definition: Text = ""
    revision: int = 0
    datasets: int = 0


def list_terms(records: EntryRows) -> list[Term]:
    """Read the glossary's terms in order of name, each with the number of datasets that use it."""
    uses = facets(records).terms
    rows = records.connection.execute(
        glossary.select().where(glossary.c.namespace == records.namespace)
    )
    return [
        Term(
            term=row.term,
            definition=row.definition,
            revision=row.revision,
            datasets=uses.get(row.term, 0),
        )
        for row in sorted(rows, key=lambda row: row.folded)
    ]


def require_term(known: list[Term], name: str) -> Term:
    """Pick the term of this name, whatever its case, or raise NotFoundError."""
    if (term := _find_term(known, name)) is None:
        raise NotFoundError(
            f"The glossary has no term {quoted(name)}.",
            f"{suggestion(name, [term.term for term in known])}"
            "odvs registry glossary define adds one.",
        )
    return term


def define(records: EntryRows, given: Term, revision: int | None) -> Term:
    """Add a term to the glossary, or change its definition.

    A term keeps the spelling that it was first given. With `revision`, it must be at that one,
    which is 0 for a new term.
    """
    known = _find_term(list_terms(records), given.term) or Term(term=given.term)
    if revision not in (None, known.revision):
        raise ConflictError(
            f"The term {quoted(known.term)} is at revision {known.revision}, not {revision}.",
            "Nothing was changed. Read it again, and repeat the edit.",
        )
    if known.revision and known.definition == given.definition:
        return known
    term = known.model_copy(update={"definition": given.definition, "revision": known.revision + 1})
    records.connection.execute(glossary.delete().where(_is_term(records, term.term)))
    key = {"namespace": records.namespace, "folded": label_key(term.term)}
    records.connection.execute(glossary.insert(), key | term.model_dump(exclude={"datasets"}))
    return term


def undefine(records: EntryRows, name: str, force: bool) -> Term:
    """Delete a term from the glossary. One in use needs `force`, which detaches it everywhere."""
    term = require_term(list_terms(records), name)
    if term.datasets and not force:
        raise ConflictError(
            f"The term {quoted(term.term)} is attached to {counted(term.datasets, 'dataset')}.",
            "Detach it first, or pass --force.",
        )
    for row in records.where(has_label(records, "term", name)):
        kept = [use for use in row["terms"] if label_key(use["term"]) != label_key(name)]
        records.update(row, {}, {"terms": kept})
    records.connection.execute(glossary.delete().where(_is_term(records, name)))
    return term


def _find_term(known: list[Term], name: str) -> Term | None:
    return next((term for term in known if label_key(term.term) == label_key(name)), None)


def _is_term(records: EntryRows, name: str) -> sa.ColumnElement[bool]:
    """Make the condition that selects the glossary's row for a term."""
    return (glossary.c.namespace == records.namespace) & (glossary.c.folded == label_key(name))
