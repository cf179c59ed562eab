"""`odvs push`: uploading a dataset's files, and then the index that makes them count."""

from collections.abc import Collection, Mapping

from odvs.backend import Backend
from odvs.contracts.constraints import constraint_log_of
from odvs.errors import InputError, NotFoundError, RejectedError, StorageError
from odvs.names import counted, listed, quoted
from odvs.remotes.change_bounds import LargeChangeError, accept_change
from odvs.remotes.config import choose_remote, tracked_branches, tracking_tag
from odvs.remotes.gate import LinkedDatasets, PushOrderError, check_push
from odvs.remotes.graph import CommitGraph, require_same_columns
from odvs.remotes.index import IndexedSnapshot, RemoteIndex, is_ref_name
from odvs.remotes.name_clashes import refuse_namesake, skipped_names
from odvs.remotes.properties import description_to_send, majors_to_send
from odvs.remotes.results import BranchState, Remote, Transfer
from odvs.remotes.store import RemoteStore
from odvs.storage.metadata.ancestry import closure
from odvs.storage.metadata.main_log import extend_log, log_property, main_log
from odvs.storage.metadata.table import DELETED_VERSION, MAIN, REMOTE_BRANCH, Snapshot, Table
from odvs.storage.replication.commit import RefChanges, apply_ref_changes
from odvs.storage.replication.field_ids import field_keys, key_properties, was_replicated
from odvs.storage.replication.pack import Packer
from odvs.storage.replication.parents import parents_to_send
from odvs.storage.write.refs import retry_on_conflict
from odvs.versions.fingerprint import known_fingerprints


def push(
    backend: Backend,
    dataset: str,
    remote: str | None,
    branch: str | None,
    skip: Collection[str],
    delete: Collection[str],
    allow_large_change: bool = False,
) -> Transfer:
    """Upload a dataset's new commits and versions to a remote, and advance its branches there.

    Without `branch`, all branches go. `skip` has clashing names to leave out, and `delete` names to
    delete at the remote. Datasets whose foreign keys hold only together are pushed along. With
    `allow_large_change`, a branch that exceeds the contract's bounds gets a commit that says so.
    """
    table, chosen = backend.catalog.load(dataset), choose_remote(backend, remote)
    if branch is not None and branch not in table.branches:
        raise NotFoundError(
            f"Dataset {quoted(table.display_name)} has no branch {quoted(branch)}.",
            f"It has {listed(table.branches)}.",
        )
    delete = [delete] if isinstance(delete, str) else delete
    work = _Push(backend, table, chosen, branch)
    try:
        return work.run(skip, delete, {})
    except LargeChangeError as error:
        if not allow_large_change:
            raise
        accepted = accept_change(backend, error).warnings
        result = push(backend, dataset, remote, branch, skip, delete, allow_large_change)
        return result.model_copy(update={"warnings": [*accepted, *result.warnings]})
    except PushOrderError as error:
        sends_main = branch in (None, MAIN) and MAIN in table.branches
        if not (sends_main and (group := _waiting_for_each_other(work, error))):
            raise
    together = {name: other.head for name, other in group.items()}
    for other in group.values():
        other.check_main(together)
    result = work.run(skip, delete, together)
    warnings = list(result.warnings)
    for other in (other for other in group.values() if other is not work):
        also = other.run((), (), together)
        warnings += [f"{quoted(also.dataset)} was pushed too, so that foreign keys hold."]
        warnings += also.warnings
    return result.model_copy(update={"warnings": warnings})


class _Push:
    """The push of one dataset, or of one of its branches, to a remote."""

    def __init__(self, backend: Backend, table: Table, remote: Remote, branch: str | None) -> None:
        self._backend, self._table, self._remote, self._branch = backend, table, remote, branch
        self._entry = backend.registry.entry(table.name)
        self._remote_store = RemoteStore(backend.settings, remote.uri, table.name)
        self._packer = Packer(table, self._remote_store, backend.workspace())

    @property
    def head(self) -> Snapshot:
        """The newest commit of the local main."""
        return self._table.snapshots[self._table.branches[MAIN]]

    def of_main(self, dataset: str) -> "_Push":
        """Prepare the push of another dataset's main to the same remote."""
        return _Push(self._backend, self._backend.catalog.load(dataset), self._remote, MAIN)

    def check_main(self, together: Mapping[str, Snapshot]) -> None:
        """Raise the error with which a push of main would be refused, without sending anything."""
        table = self._table
        old = self._remote_store.read_index()[0] or RemoteIndex(dataset=table.display_name)
        refuse_namesake(table.name, table.name, table, old)
        moves = self._advancing({MAIN: self.head.id}, old, CommitGraph(table, old))
        with LinkedDatasets(self._backend, self._remote, table.name, together) as linked:
            check_push(self._backend, table, linked, old, self._with_heads(old, moves))

    def run(
        self, skip: Collection[str], delete: Collection[str], together: Mapping[str, Snapshot]
    ) -> Transfer:
        """Push, trying again if another push comes first, and note the result in the local table.

        `together` has the new head of each dataset whose main is pushed along with this one.
        """
        catalog, name = self._backend.catalog, self._table.name

        def attempt() -> tuple[Transfer, RefChanges]:
            with LinkedDatasets(self._backend, self._remote, name, together) as linked:
                return self._attempt(skip, delete, linked)

        result, names = retry_on_conflict(attempt)
        try:
            retry_on_conflict(lambda: apply_ref_changes(catalog, catalog.load(name), names))
        except StorageError as error:
            # The push stands, so this must not read as its failure.
            warning = f"The push landed, but this store could not note it. {error.cause}"
            return result.model_copy(update={"warnings": [*result.warnings, warning]})
        return result

    def _attempt(
        self, skip: Collection[str], delete: Collection[str], linked: LinkedDatasets
    ) -> tuple[Transfer, RefChanges]:
        """Check the push, upload the snapshots and replace the remote's index, once.

        Returns the report, and the changes by which the local table notes the push.
        """
        table, remote = self._table, self._remote.name
        found, number = self._remote_store.read_index()
        old = found or RemoteIndex(dataset=table.display_name)
        refuse_namesake(table.name, table.name, table, old)
        index, graph = _apply_deletions(old, table, remote, delete), CommitGraph(table, old)
        branches, versions, deleted = self._offered(graph)
        skipped = skipped_names(table, index, remote, skip, {*branches, *versions, *deleted})
        invalid = [name for name in (*branches, *versions, *deleted) if not is_ref_name(name)]
        for name in (*skipped, *invalid):
            for names in (branches, versions, deleted):
                names.pop(name, None)
        ended = self._deleted_at_remote(branches, index, graph)
        branches = {name: at for name, at in branches.items() if name not in ended}
        branches = self._advancing(branches, index, graph)
        majors, major_properties = majors_to_send(table, index, remote)
        index = self._with_heads(index.model_copy(update={"majors": majors}), branches)
        check_push(self._backend, table, linked, old, index)
        holds = [at for name, at in table.holds.items() if not name.startswith(REMOTE_BRANCH)]
        sent = self._send([*branches.values(), *versions.values(), *holds], index, graph)
        described = description_to_send(table, self._entry, index, remote)
        snapshots = index.snapshots | sent
        fingerprints = {n: text for n, text in known_fingerprints(table).items() if n in snapshots}
        new = index.model_copy(
            update={
                "snapshots": snapshots,
                "versions": index.versions | versions,
                "deleted_versions": deleted | index.deleted_versions,
                "fingerprints": fingerprints | index.fingerprints,
                **described.values,
            }
        )
        if new != old:
            linked.confirm()
            self._remote_store.swap_index(new, number)
        self._remote_store.sweep()
        shown = {*([self._branch] if self._branch else table.branches), *delete}
        states = self._states(shown - skipped.keys(), old, new, graph)
        warnings = [f"{quoted(name)} stays here: no revision could spell it." for name in invalid]
        warnings += [
            f"Branch {quoted(name)} was deleted at the remote. --branch brings it back."
            for name in ended
        ]
        result = Transfer(
            dataset=table.display_name,
            remote=remote,
            uri=self._remote.uri,
            commits=len(sent),
            versions=sorted(versions.keys() - index.versions.keys()),
            branches=states,
            files=len(self._remote_store.moved),
            bytes=sum(self._remote_store.moved),
            warnings=warnings + described.warnings + _first_push_notice(table, remote),
        )
        known = [s for s in states if s.remote is None or s.remote == s.local]
        tips = {tracking_tag(remote, state.name): state.remote for state in known}
        properties = key_properties(field_keys(table)) | dict.fromkeys(skipped.values(), "true")
        properties |= major_properties | log_property(remote, new.main_log)
        return result, RefChanges({}, tips, {**properties, **described.properties})

    def _with_heads(self, index: RemoteIndex, branches: Mapping[str, int]) -> RemoteIndex:
        """Return the index with these branches moved, and with the dataset's constraints."""
        table, log = self._table, index.main_log
        declarations = constraint_log_of(self._backend, table.name, table)
        deleted = {name: at for name, at in index.deleted_branches.items() if name not in branches}
        return index.model_copy(
            update={
                "branches": {**index.branches, **branches},
                "deleted_branches": deleted,
                "main_log": extend_log(log, main_log(table), table) if MAIN in branches else log,
                "constraints": index.constraints.merged(declarations),
            }
        )

    def _states(
        self, names: set[str], old: RemoteIndex, new: RemoteIndex, graph: CommitGraph
    ) -> list[BranchState]:
        """Compare each named local branch with the remote's after the push."""
        tips = {n: new.branches.get(n) for n in sorted(names & {*old.branches, *new.branches})}
        local = self._table.branches
        return [
            graph.state(n, local.get(n), at, at != old.branches.get(n)) for n, at in tips.items()
        ]

    def _offered(self, graph: CommitGraph) -> tuple[dict[str, int], dict[str, int], dict[str, str]]:
        """Return the branches, versions and deleted versions that the push offers the remote.

        A push of one branch offers only that, with the versions in its history.
        """
        table = self._table
        if self._branch is None:
            deleted = {n: table.raw.properties[DELETED_VERSION + n] for n in table.deleted_versions}
            return dict(table.branches), dict(table.tags), deleted
        tip = table.branches[self._branch]
        history = graph.reach([tip])
        return {self._branch: tip}, {n: at for n, at in table.tags.items() if at in history}, {}

    def _deleted_at_remote(
        self, branches: Mapping[str, int], index: RemoteIndex, graph: CommitGraph
    ) -> list[str]:
        """List the branches that were deleted at the remote, and have no new commit here."""
        ends = {} if self._branch else index.deleted_branches
        return [n for n, at in branches.items() if n in ends and at in graph.reach([ends[n]])]

    def _advancing(
        self, branches: Mapping[str, int], index: RemoteIndex, graph: CommitGraph
    ) -> dict[str, int]:
        """Return the branches that are not behind the remote's, and refuse one that diverged."""
        states = [graph.state(n, at, index.branches.get(n), False) for n, at in branches.items()]
        for state in states:
            if state.ahead and state.behind:
                option = "" if state.name == MAIN else " with that --branch"
                own = graph.reach([state.local]) - graph.reach([state.remote])
                loss = (
                    "that this push may lose: another engine has expired snapshots here, and "
                    "what is left does not show that the branch has taken them in"
                    if own & graph.untraced
                    else "that this push would lose"
                )
                raise RejectedError(
                    f"Branch {quoted(state.name)} at remote {self._remote.name} has "
                    f"{counted(state.behind, 'commit')} {loss}.",
                    f"Nothing was pushed. First run odvs pull {self._table.name}{option}.",
                )
        return {state.name: branches[state.name] for state in states if not state.behind}

    def _send(
        self, tips: list[int], index: RemoteIndex, graph: CommitGraph
    ) -> dict[int, IndexedSnapshot]:
        """Upload the tips and ancestors that the remote lacks, and return their index entries."""
        table, digests = self._table, require_same_columns(self._table, index)
        missing = (graph.reach(tips) & table.snapshots.keys()) - index.snapshots.keys()
        available, expiry = missing | index.snapshots.keys(), table.expiry
        links = {
            n: graph.across.get(n) or parents_to_send(table.snapshots[n], available)
            for n in graph.oldest_first(missing)
        }
        return {
            n: IndexedSnapshot(
                parents=links[n].parents,
                base=base,
                parcel=bundle,
                columns=digests[n],
                removed=tuple(
                    sorted({*expiry.gap_before(n, expiry.marks), *graph.gaps.get(n, ())})
                ),
            )
            for n, (bundle, base) in self._packer.send(links).items()
        }


def _waiting_for_each_other(first: _Push, refusal: PushOrderError) -> dict[str, _Push]:
    """Find the pushes of main that must go together, since no order keeps the foreign keys.

    The result is empty unless they wait for each other in a circle.
    """
    pushes = {(own := first.head.table.name): first}

    def awaited(name: str) -> list[str]:
        if name == own:
            return []
        pushes[name] = first.of_main(name)
        try:
            pushes[name].check_main({})
        except RejectedError as error:
            # Any other refusal is for the push of that dataset to report.
            return error.awaited if isinstance(error, PushOrderError) else []
        return []

    return pushes if own in closure(refusal.awaited, awaited) else {}


def _first_push_notice(table: Table, remote: str) -> list[str]:
    """Return a notice of the properties and tags that a first push adds to a foreign table."""
    if not table.is_foreign or was_replicated(table):
        return []
    notice = (
        "This is the first push of a table of another engine. It sets the table properties "
        f"odvs.field.* and odvs.main-log.{remote}, and for each branch a tag "
        f"{tracking_tag(remote, 'BRANCH')}, which keeps the last pushed snapshot from expiring. "
        f"odvs remote remove {remote} deletes those tags."
    )
    return [notice]


def _apply_deletions(
    index: RemoteIndex, table: Table, remote: str, delete: Collection[str]
) -> RemoteIndex:
    """Return the index without the branches and versions in `delete`.

    A name may go only if it is gone here, and means at the remote what it last meant here.
    """
    seen = tracked_branches(table, remote)
    branches, versions = dict(index.branches), dict(index.versions)
    deleted, ended = dict(index.deleted_versions), dict(index.deleted_branches)
    for name in dict.fromkeys(delete):
        if name == MAIN or name in table.branches or name in table.tags:
            raise InputError(
                f"{quoted(name)} cannot be deleted at the remote while it exists here.",
                "Delete it here first. main is never deleted.",
            )
        if name in versions:
            deleted[name] = str(versions.pop(name))
            ours = table.raw.properties.get(DELETED_VERSION + name) == deleted[name]
        elif name in branches:
            ended[name] = branches.pop(name)
            ours = ended[name] == seen.get(name)
        elif not (ours := name in deleted or name in seen):
            raise NotFoundError(f"The remote has no branch or version {quoted(name)}.")
        if not ours:
            raise RejectedError(
                f"{quoted(name)} at remote {remote} is not what it last was here, "
                "so deleting it could lose someone's work.",
                "Nothing was pushed. Fetch and look at a branch; pass --skip for a version.",
            )
    changed = {"branches": branches, "versions": versions, "deleted_versions": deleted}
    return index.model_copy(update={**changed, "deleted_branches": ended})
