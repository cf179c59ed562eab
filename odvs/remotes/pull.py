"""`odvs pull`: a fetch, after which the local branches are fast-forwarded or merged."""

from collections.abc import Collection
from contextlib import suppress

from odvs.backend import Backend
from odvs.contracts.constraints import ConstraintCheck, ConstraintError, referrers_of
from odvs.errors import InputError, NotFoundError, RejectedError, StorageError
from odvs.names import listed, quoted
from odvs.remotes.config import tracked_branches
from odvs.remotes.fetch import fetch, fetch_snapshots
from odvs.remotes.gate import check_pull
from odvs.remotes.graph import CommitGraph
from odvs.remotes.index import RemoteIndex
from odvs.remotes.receive import Receiver
from odvs.remotes.results import PullOptions, Remote, Transfer
from odvs.storage.metadata.ancestry import closure
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import undoes_settings
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.write.refs import retry_on_conflict
from odvs.versions.merge.api import merge
from odvs.versions.merge.bases import ExpiredBaseError
from odvs.versions.merge.driver import MergeOptions


class NeedsMergeError(RejectedError):
    """The refusal of a fast-forward that would undo what another engine has set on the table."""

    def __init__(self, table: Table, branch: str) -> None:
        remedy = (
            "Pull with that --branch to merge it."
            if branch in table.branches
            else "Commit its first rows and pull again, which merges. Or pull into another home."
        )
        super().__init__(
            "The remote's commits do not fit the schema or write mode that another engine has "
            f"given table {quoted(table.display_name)}.",
            remedy,
        )


def pull(
    backend: Backend,
    dataset: str,
    remote: str | None,
    branch: str | None,
    skip: Collection[str],
    options: PullOptions,
) -> Transfer:
    """Fetch a dataset, fast-forward the branches that are behind, and merge one that diverged.

    With `branch`, only that branch moves. Without it, only main is ever merged.
    """
    if unknown := sorted(options.keys() - PullOptions.__annotations__.keys()):
        raise InputError(f"pull has no option {quoted(unknown[0])}.")

    def follow(table: Table | None, index: RemoteIndex, theirs: dict[str, int]) -> list[str]:
        """Choose the remote's branches that the fetch creates here."""
        if branch is not None and branch not in theirs:
            raise NotFoundError(
                f"The remote has no branch {quoted(branch)}.", f"It has {listed(theirs)}."
            )
        # A clone takes every branch. A later pull must not bring back one that was deleted here.
        names = [branch] if branch else [] if table and MAIN in table.branches else theirs
        # The remote's main has yet to pass the rules of this dataset here, or of a linked one.
        is_checked = table is not None or _is_linked(
            backend, backend.catalog.stored_name(dataset), index
        )
        return [name for name in names if not (is_checked and name == MAIN)]

    result = fetch(backend, dataset, remote, skip, follow=follow)
    merging, states = branch or MAIN, {state.name: state for state in result.branches}
    warnings, source = list(result.warnings), Remote(name=result.remote, uri=result.uri)
    must_merge = False
    for name in sorted(states.keys() & {branch} if branch else states, key=lambda n: n != MAIN):
        state = states[name]
        if state.behind and not state.ahead and (state.local or name == MAIN):
            try:
                warnings += fast_forward(backend, dataset, name, source)
            except RejectedError as error:
                can_merge = isinstance(error, NeedsMergeError) and state.local is not None
                if name != merging:
                    way = f" {error.remedy}" if can_merge else ""
                    warnings.append(f"Branch {quoted(name)} stays where it is. {error.cause}{way}")
                elif not can_merge:
                    raise
                must_merge |= can_merge and name == merging
            else:
                table = backend.catalog.load(dataset)
                now = table.branches.get(name)
                states[name] = CommitGraph(table).state(name, now, state.remote, now != state.local)
    diverged = [name for name, state in states.items() if state.ahead and state.behind]
    warnings += [
        f"Branch {quoted(name)} has diverged. Pull with that --branch to merge it."
        for name in diverged
        if name != merging and branch is None
    ]
    if merging not in diverged and not must_merge:
        return result.model_copy(update={"branches": list(states.values()), "warnings": warnings})
    table, theirs = backend.catalog.load(dataset), states[merging].remote
    # A local name may hide REMOTE/BRANCH.
    named = table.ref(name := f"{result.remote}/{merging}")
    revision = f"{table.name}@{name if named and named.id == theirs else theirs}"
    try:
        report = merge(backend, revision, merging, True, MergeOptions(**options))
    except ExpiredBaseError as error:
        if not error.bases:
            raise
        # The remote keeps every commit that was pushed to it.
        try:
            fetch_snapshots(backend, table.name, result.uri, error.bases)
        except NotFoundError:
            raise error from None
        report = merge(backend, revision, merging, True, MergeOptions(**options))
    table = backend.catalog.load(dataset)
    states[merging] = CommitGraph(table).state(merging, table.branches[merging], theirs, True)
    changes = {
        "branches": list(states.values()),
        "merge": report.to_dict(),
        "warnings": warnings + report.warnings,
    }
    return result.model_copy(update=changes)


def fast_forward(backend: Backend, dataset: str, branch: str, remote: Remote) -> list[str]:
    """Move a branch up to the remote's fetched head if it is merely behind, and return warnings.

    Where both ends of a foreign key have changed, neither head may fit the other's old one. The
    linked datasets are then pulled too, if they keep every rule together.
    """

    def attempt() -> list[str]:
        table = backend.catalog.load(dataset)
        if (tip := _tip_ahead(table, branch, remote)) is None:
            return []
        if undoes_settings(Head.of_branch(table, branch), tip):
            raise NeedsMergeError(table, branch)
        try:
            moves = [(tip, check_pull(backend, tip, branch, remote.name, {}))]
        except ConstraintError as error:
            if branch != MAIN or any(f.rule != "foreign_key" for f in error.validation.errors):
                raise
            tips = _linked_tips(backend, tip, remote)
            moves = [(t, check_pull(backend, t, MAIN, remote.name, tips)) for t in tips.values()]
        for _, check in moves:
            check.confirm()
        warnings = []
        for snapshot, _ in moves:
            receiver = Receiver(backend, remote.uri, snapshot.table.name)
            moved = receiver.move(snapshot.table, branch, snapshot.id)
            try:
                backend.registry.record(moved, None, None)
            except StorageError as error:
                warnings.append(f"The registry does not show the pull. {error.cause}")
        return warnings + [
            f"{quoted(other.table.display_name)} was pulled too, so that foreign keys hold."
            for other, _ in moves[1:]
        ]

    return retry_on_conflict(attempt)


def _is_linked(backend: Backend, name: str, index: RemoteIndex) -> bool:
    """Tell whether a foreign key links the remote's dataset to one in this store."""
    parents = (key.dataset for key in index.constraints.in_force.foreign_keys)
    return any(map(backend.catalog.find, parents)) or bool(referrers_of(backend, name, None))


def _tip_ahead(table: Table, branch: str, remote: Remote) -> Snapshot | None:
    """Return the remote's fetched head of a branch, if it has all the local commits and more."""
    theirs, graph = tracked_branches(table, remote.name).get(branch), CommitGraph(table)
    graph.add_removed(table)
    state = graph.state(branch, table.branches.get(branch), theirs, False)
    return table.snapshots[theirs] if theirs and state.behind and not state.ahead else None


def _linked_tips(backend: Backend, tip: Snapshot, remote: Remote) -> dict[str, Snapshot]:
    """Fetch the datasets that foreign keys link to this one, directly or through others.

    Returns `tip`, and the remote's head of each main that can be fast-forwarded, by dataset.
    """
    tips = {tip.table.name: tip}

    def behind(name: str) -> list[str]:
        linked = ConstraintCheck.of_branch(backend, name, tips[name].table, MAIN).linked
        for other in (other for other, head in linked.items() if head and other not in tips):
            with suppress(NotFoundError):
                fetch(backend, other, remote.name, ())
                theirs = _tip_ahead(table := backend.catalog.load(other), MAIN, remote)
                if theirs and not undoes_settings(Head.of_branch(table, MAIN), theirs):
                    tips[other] = theirs
        return list(tips)

    closure(tips, behind)
    return tips
