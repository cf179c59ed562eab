"""Routes that list, define and delete glossary terms."""

from fastapi import APIRouter, Response

from odvs.catalog import Term
from odvs.server.parameters import Body, ExpectedRevision, Precondition, Store, set_etag

router = APIRouter(prefix="/glossary", tags=["Glossary"])


class Meaning(Body):
    """The definition of a glossary term."""

    definition: str
    revision: ExpectedRevision = None


@router.get("")
def list_terms(store: Store) -> list[Term]:
    """List the glossary's terms, each with the number of datasets that use it."""
    return store.registry.glossary()


@router.put("/{term:path}")
def define_term(
    term: str, body: Meaning, store: Store, precondition: Precondition, response: Response
) -> Term:
    """Add a term to the glossary, or change its definition."""
    with precondition.revision(body.revision) as revision:
        defined = store.registry.define(term, body.definition, revision=revision)
    set_etag(response, defined.revision)
    return defined


@router.delete("/{term:path}")
def delete_term(term: str, store: Store, force: bool = False) -> Term:
    """Remove a term from the glossary.

    A term that is in use needs `force`, which detaches it everywhere.
    """
    return store.registry.undefine(term, force=force)
