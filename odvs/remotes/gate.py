"""The rules that a branch must pass before a push or a pull moves it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from odvs.backend import Backend
from odvs.commit.gate import check_snapshot
from odvs.contracts.constraints import (
    ConstraintCheck,
    ConstraintError,
    Referrer,
    constraint_log_of,
    keeps_values,
)
from odvs.errors import RejectedError
from odvs.names import listed, quoted
from odvs.registry.constraints import ForeignKey
from odvs.remotes.change_bounds import check_copied
from odvs.remotes.fetch import fetch_snapshots
from odvs.remotes.index import RemoteIndex
from odvs.remotes.results import Remote
from odvs.remotes.store import RemoteStore
from odvs.storage.metadata.kept_majors import KeptMajorProperty
from odvs.storage.metadata.table import MAIN, Snapshot, Table


class LinkedDatasets(ExitStack):
    """The remote's datasets that foreign keys link to the pushed one, as one attempt sees them.

    Leaving the context removes what it downloaded to a scratch store.

    `together` has the new head of each dataset whose main is pushed along with this one.
    """

    def __init__(
        self, backend: Backend, remote: Remote, name: str, together: Mapping[str, Snapshot]
    ) -> None:
        super().__init__()
        self.remote = remote
        self._backend, self._name, self._together = backend, name, together
        self._read: dict[str, tuple[RemoteIndex, int]] = {}
        # The datasets that the new main was checked against, and whether it refers to each.
        self._relied_on: dict[str, bool] = {}

    def main(self, name: str) -> Snapshot | None:
        """Return the head of a dataset's main at the remote, fetching it, or None if it has none.

        One that is pushed along with this dataset gives its new head. One that this store does not
        have is fetched into a scratch store.
        """
        index, table = self._index(name), self._backend.catalog.find(name)
        if name in self._together and name != self._name:
            return self._together[name]
        if (number := index.branches.get(MAIN)) is None:
            return None
        is_clone = table is not None and not index.snapshots.keys().isdisjoint(table.snapshots)
        store = self._backend if is_clone else self._scratch
        return fetch_snapshots(store, name, self.remote.uri, [number]).snapshots[number]

    def keys_to(self, index: RemoteIndex) -> Iterator[tuple[str, ForeignKey]]:
        """Yield the foreign keys at the remote to the pushed dataset, each after its owner's name.

        `index` is that of the pushed dataset.
        """
        for name in index.referrers:
            # A dataset that is pushed too is checked by its own push.
            if name not in self._together:
                keys = self._index(name).constraints.in_force.foreign_keys
                yield from ((name, key) for key in keys if key.dataset == self._name)

    def is_unpushed(self, name: str) -> bool:
        """Tell whether a dataset's local main has a commit that the remote's lacks."""
        table, index = self._backend.catalog.find(name), self._index(name)
        if name in self._together or table is None or MAIN not in table.branches:
            return False
        theirs = table.snapshots.get(index.branches.get(MAIN, 0))
        return table.branches[MAIN] not in (theirs.reachable() if theirs else index.snapshots)

    def rely_on(self, name: str, as_parent: bool) -> None:
        """Note that the new main is checked against a dataset, so that `confirm` covers it.

        `as_parent` says that the pushed dataset refers to that one.
        """
        self._relied_on[name] = as_parent or self._relied_on.get(name, False)

    def confirm(self) -> None:
        """Rewrite the remote index of each dataset that this push's foreign keys were checked on.

        Call this just before the push lands. It raises CommitConflictError if such a dataset has
        changed since the check. The write also makes a concurrent push of that dataset start
        again, so two pushes cannot each break a foreign key unseen by the other. A dataset that is
        referred to gets this one's name added to its index.
        """
        for name, as_parent in self._relied_on.items():
            index = self._index(name)
            referrers = tuple(sorted({*index.referrers, *[self._name] * as_parent}))
            index = index.model_copy(update={"referrers": referrers})
            self._remote_store(name).swap_index(index, self._read[name][1])

    def _remote_store(self, name: str) -> RemoteStore:
        return RemoteStore(self._backend.settings, self.remote.uri, name)

    def _index(self, name: str) -> RemoteIndex:
        """Return a dataset's index at the remote, read once. An absent one is empty."""
        if name not in self._read:
            index, number = self._remote_store(name).read_index()
            shown = self._together[name].table.display_name if name in self._together else name
            self._read[name] = index or RemoteIndex(dataset=shown), number
        return self._read[name][0]

    @cached_property
    def _scratch(self) -> Backend:
        """A temporary store, for the linked datasets that this store does not have."""
        settings = self._backend.settings
        settings.make_home()
        (folder := settings.home / "cache" / "scratch").mkdir(parents=True, exist_ok=True)
        return self._backend.scratch(Path(self.enter_context(TemporaryDirectory(dir=folder))))


class PushOrderError(RejectedError):
    """A foreign key does not hold at the remote, which lacks this store's commits to `awaited`."""

    def __init__(self, cause: str, awaited: list[str]) -> None:
        commands = " and ".join(f"odvs push {name}" for name in awaited)
        super().__init__(cause, f"Nothing was pushed. First run {commands}.")
        self.awaited = awaited


def check_push(
    backend: Backend, table: Table, linked: LinkedDatasets, old: RemoteIndex, new: RemoteIndex
) -> None:
    """Refuse a push after which a branch that it moves, or main, would break a rule.

    As within a store, a constraint that is new to the remote is held against main alone. The other
    end of a foreign key is what the remote holds.
    """
    rules, remote = new.constraints.in_force, linked.remote.name
    added = rules.minus(old.constraints.in_force)
    for branch, number in new.branches.items():
        moves = number != old.branches.get(branch)
        if not (moves or (added and branch == MAIN)):
            continue
        # As with odvs branch, a new one may start at a commit that is older than a constraint.
        if branch not in (MAIN, *old.branches) and number in old.snapshots:
            continue
        if number not in table.snapshots:
            raise RejectedError(
                f"main at remote {remote} has commits that are not here, so they cannot be held "
                f"against the new constraints: {added}.",
                f"Nothing was pushed. First run odvs pull {table.name}.",
            )
        due = (rules if moves else added) if branch == MAIN else rules.minus(added)
        parents = sorted({key.dataset for key in due.foreign_keys} - {table.name})
        heads, tip = {name: linked.main(name) for name in parents}, table.snapshots[number]
        check = ConstraintCheck(backend, table.name, due, heads, on_main=False)
        if branch == MAIN:
            check = _with_referrers(check, tip, linked, old) if moves else check
            for name in check.linked:
                linked.rely_on(name, as_parent=name in parents)
        remedy = (
            f"Nothing was pushed. Correct branch {quoted(branch)}, or push another --branch."
            if moves
            else f"Nothing was pushed. These rows are on main at remote {remote}: pull "
            f"{table.name}, or drop the constraint."
        )
        with _explaining_links(check, tip, linked, new), _with_remedy(remedy):
            for kept in (kept for kept in new.majors if kept.branch == branch):
                if kept.ended and kept in old.majors and branch in old.branches:
                    raise RejectedError(kept.warning(table.name))
                _refuse_other_major(kept, tip)
            check_snapshot(tip, check)
        if moves and (replaced := _replaced_at_remote(tip, old, branch)):
            advice = "If so large a change is meant, pass --allow-large-change, which is recorded."
            check_copied(backend, replaced, tip, branch, f"Nothing was pushed. {advice}")


def check_pull(
    backend: Backend, tip: Snapshot, branch: str, remote: str, together: Mapping[str, Snapshot]
) -> ConstraintCheck:
    """Refuse to fast-forward a branch to `tip` unless that keeps every rule.

    `together` has the new head of each other dataset whose main moves along with this one.
    """
    name = tip.table.name
    check = ConstraintCheck.of_branch(backend, name, tip.table, branch)
    linked = {other: together.get(other, head) for other, head in check.linked.items()}
    referrers = [r for r in check.referrers if r.table.name not in together]
    # A store may follow a dataset without those that it refers to. The push has checked such keys.
    check = replace(check, linked=linked, referrers=referrers).without_absent_parents()
    remedy = (
        f"The fetch stands, and {quoted(branch)} has not moved. Have the rows corrected at the "
        f"remote, or run odvs branch {name} fix --from {remote}/{branch}, correct them there, and "
        "merge that."
        if branch in tip.table.branches
        else f"The fetch stands, and the rows can be read as {name}@{remote}/{branch}. Make the "
        "datasets here that foreign keys link to it fit them, and pull again."
    )
    with _with_remedy(remedy):
        if kept := tip.table.kept_on(branch):
            _refuse_other_major(kept, tip)
        check_snapshot(tip, check)
    if branch in tip.table.branches:
        remedy = (
            f"The fetch stands, and {quoted(branch)} has not moved. If so large a change is meant, "
            f"run odvs merge {name}@{remote}/{branch} --into {branch} --allow-large-change."
        )
        check_copied(backend, tip.table.snapshots[tip.table.branches[branch]], tip, branch, remedy)
    return replace(check, linked={n: head for n, head in linked.items() if n not in together})


def _replaced_at_remote(tip: Snapshot, index: RemoteIndex, branch: str) -> Snapshot | None:
    """Find the remote's head that a push replaces. A new branch starts from a commit there.

    If gc has taken that head from this store, the newest commit that the remote has stands in.
    """
    head = tip.table.snapshots.get(index.branches.get(branch, 0))
    if head is not None and not head.expired:
        return head
    return next((commit for commit in tip.ancestry() if commit.id in index.snapshots), None)


def _with_referrers(
    check: ConstraintCheck, tip: Snapshot, linked: LinkedDatasets, old: RemoteIndex
) -> ConstraintCheck:
    """Extend the check of main with the remote's foreign keys to values that `tip` removes."""
    keys, workspace = list(linked.keys_to(old)), check.backend.workspace()
    replaced = linked.main(check.name) if keys else None
    heads, referrers = dict(check.linked), []
    for name, key in keys:
        # A push that removes no value need not download the rows that refer to it.
        if replaced and keeps_values(replaced, tip, key.references, workspace):
            continue
        heads[name] = head = heads.get(name) or linked.main(name)
        referrers += [Referrer(head.table, key)] if head else []
    return replace(check, linked=heads, referrers=referrers, replaced=replaced)


@contextmanager
def _explaining_links(
    check: ConstraintCheck, tip: Snapshot, linked: LinkedDatasets, index: RemoteIndex
) -> Iterator[None]:
    """Reword a foreign key's failure where its other end differs between here and the remote.

    Raises PushOrderError if that end has commits to push first.
    """
    try:
        yield
    except ConstraintError as error:
        if any(failure.rule != "foreign_key" for failure in error.validation.errors):
            raise
        broken = [name for name in check.linked if _breaks(tip, check.between(name))]
        at_remote = f"At remote {linked.remote.name}"
        if absent := [name for name in broken if check.linked[name] is None]:
            error.cause = (
                f"{at_remote} there is no main of {listed(absent)}, which a foreign key of "
                f"{quoted(tip.table.display_name)} refers to."
            )
            error.remedy = "Nothing was pushed. Push that from where it is, or drop the key."
        elif broken:
            error.cause += f"\nThat is with {listed(broken)} as remote {linked.remote.name} has it."
            error.remedy += f" Or pull {listed(broken)}, change it, and push that first."
        if awaited := [name for name in broken if linked.is_unpushed(name)]:
            raise PushOrderError(error.cause, awaited) from error
        ours = constraint_log_of(check.backend, check.name, tip.table).rules
        for id_, rule in index.constraints.rules.items():
            own = ours.get(id_, rule)
            for there, here in zip(rule.foreign_keys, own.foreign_keys, strict=False):
                if there != here and there.dataset in broken:
                    error.remedy = (
                        f"Nothing was pushed. {at_remote} the key refers to {there.dataset}, which "
                        f"is {here.dataset} here. Rename it back and push it. Or move everyone to "
                        f"{here.dataset}: push that, drop the key, and declare it again."
                    )
        raise


def _breaks(tip: Snapshot, check: ConstraintCheck) -> bool:
    """Tell whether a snapshot violates any of the constraints in `check`."""
    try:
        check_snapshot(tip, check)
    except ConstraintError:
        return True
    return False


def _refuse_other_major(kept: KeptMajorProperty, tip: Snapshot) -> None:
    """Refuse to move the branch of a kept major schema to a snapshot of another major version."""
    if not re.fullmatch(rf"{kept.major}\.[0-9]+", tip.schema_version):
        raise RejectedError(
            f"Branch {quoted(kept.branch)} keeps schema {kept.major}.x, and this would take it to "
            f"{tip.schema_version}."
        )


@contextmanager
def _with_remedy(text: str) -> Iterator[None]:
    """Give any RejectedError that the block raises this remedy."""
    try:
        yield
    except RejectedError as error:
        error.remedy = text
        raise
