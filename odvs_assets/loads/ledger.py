"""Which of a partition's files to load next, from the record of what became of each."""

import hashlib
import json
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import odvs
from odvs.orchestration import (
    ConstraintError,
    KeyElsewhereError,
    Listed,
    Receipt,
    list_files,
    loads,
)
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.loads.guards import LossError
from odvs_assets.loads.receipts import Receipts


def digest(*facts: object) -> str:
    """Hash JSON values into a short text that changes whenever they do."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:20]


def rules_digest(node: DatasetNode, partition: str | None) -> str:
    """Hash a partition's declared options, windows, contract and Python code.

    A change to any of them may let a refused file in.
    """
    options, contract = node.options(partition), b""
    with suppress(OSError):
        contract = Path(options["contract"]).read_bytes() if options.get("contract") else b""
    windows = repr(node.declaration.partitions)
    return digest(options, windows, contract.hex(), *node.user_code.digests)


@dataclass(frozen=True)
class SuspectFiles:
    """The files that are to be left out if a run is refused, and for how long.

    A refusal holds while its file and its conditions stay the same. `own_conditions` are for a
    fault in the files. `all_conditions` are for a clash with the rest of the dataset.
    """

    source: str
    read: Mapping[str, str]
    suspects: Sequence[str]
    # Whether they can be tried one by one. Those whose earlier rows a run replaces cannot.
    separable: bool
    own_conditions: str
    all_conditions: str

    def record(self, store: odvs.Store, dataset: str, error: odvs.OdvsError) -> None:
        """Mark the suspected files in the registry, after the error has refused their run.

        They are "suspect" if they can still be tried one by one, and else "refused".
        """
        # A file that changed under the run may be the true cause, and brings another run.
        now = {file.uri: file.stamp for file in list_files(store, self.source)}
        if self.read.items() <= now.items():
            conditions = self.all_conditions if _is_clash(error) else self.own_conditions
            separable = self.separable and not isinstance(error, LossError)
            loads(store, dataset).record(
                {uri: f"{self.read[uri]} {conditions}" for uri in self.suspects},
                "suspect" if separable and len(self.suspects) > 1 else "refused",
            )


class PartitionFiles:
    """The files that a partition has now, each in the state new, loaded, refused or suspect."""

    def __init__(
        self,
        node: DatasetNode,
        receipts: Receipts,
        partition: str,
        files: Sequence[Listed],
        receipt: Receipt | None = None,
    ) -> None:
        self.files, self._node = files, node
        stamps = [(file.uri, file.stamp) for file in files]
        self._own = rules_digest(node, partition)
        if node.calendar:
            held = (receipt or receipts.of(partition)).files
            loaded = {uri: file.stamp for uri, file in held.items()}
            self._own = digest(self._own, receipts.schema_version, receipts.last_removal(partition))
        else:
            known = (receipts.files.get(file.uri) for file in files)
            loaded = {
                file.uri: load.stamp
                for file, load in zip(files, known, strict=True)
                if load and load.state == "loaded"
            }
        self.conditions = digest(self._own, stamps, receipts.surroundings)
        # Leaving out a file whose rows a run replaces would remove them.
        self.needed = set() if node.declaration.incremental else loaded.keys() & dict(stamps).keys()
        self.states: dict[str, str] = {}
        for uri, stamp in stamps:
            load, self.states[uri] = receipts.files.get(uri), "new"
            if loaded.get(uri) == stamp:
                self.states[uri] = "loaded"
            elif load and load.stamp in (f"{stamp} {self._own}", f"{stamp} {self.conditions}"):
                self.states[uri] = load.state

    def having(self, *states: str) -> list[Listed]:
        """List the files that are in any of these states."""
        return [file for file in self.files if self.states[file.uri] in states]

    def due(self, unfinished: Container[str], disturbed: bool) -> list[Listed]:
        """Choose the files for a sensor's next run, or none.

        Suspects are tried one by one, so that a bad file is found and then left out. A `disturbed`
        window needs its loaded files again.
        """
        if self._node.calendar is None:
            # A delivery's files are one version, so they go in together or not at all.
            is_whole = not any(file.uri in unfinished for file in self.files)
            return list(self.files) if is_whole and self.having("new") else []
        if any(uri in unfinished for uri in self.needed):
            return []
        states = {uri: state for uri, state in self.states.items() if uri not in unfinished}
        changed = {states[uri] for uri in self.needed} - {"loaded"}
        if changed and "new" not in changed:
            return [file for file in self.files if "suspect" in changed and file.uri in self.needed]
        chosen = [uri for uri, state in states.items() if state == "new"]
        chosen = chosen or [uri for uri, state in states.items() if state == "suspect"][:1]
        chosen = chosen or [uri for uri, s in states.items() if disturbed and s == "loaded"]
        wanted = {*self.needed, *chosen}
        return [file for file in self.files if chosen and file.uri in wanted]

    def suspect_files(self, source: str, read: Sequence[Listed]) -> SuspectFiles:
        """Name the files to suspect if this run fails: those to read that are new or changed."""
        suspects = [file.uri for file in read if self.states[file.uri] != "loaded"]
        stamps = {file.uri: file.stamp for file in read}
        separable = not self.needed.issuperset(suspects)
        return SuspectFiles(source, stamps, suspects, separable, self._own, self.conditions)


def _is_clash(error: odvs.OdvsError) -> bool:
    """Tell whether the refused files may be taken once other rows or the constraints change."""
    if isinstance(error, KeyElsewhereError | LossError | ConstraintError):
        return True
    if isinstance(error, odvs.ContractError):
        failures = error.validation.errors
        return all(f.in_stored_rows or f.rule == "unique" or not f.samples for f in failures)
    return False
