"""`odvs verify`, `compact`, `gc` and `repair`, which check and tidy a store."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

import odvs
from odvs.cli.options import Json, ReadLock, Revision
from odvs.cli.output import count, print_json, size
from odvs.terminal import print_fields, say, warn


def verify(revision: Revision, lock: ReadLock = None, as_json: Json = False) -> None:
    """Check a version's files for damage, and print its fingerprint.

    Each file is compared with its recorded SHA-256.

    \b
    odvs verify sales@v1
    """
    _run_and_report(
        lambda: odvs.open(lock=lock).verify(revision), None if as_json else _print_verified
    )


def compact(
    dataset: Annotated[str, typer.Argument(metavar="DATASET[@BRANCH]", help="By default main.")],
    as_json: Json = False,
) -> None:
    """Rewrite the head of a branch into fewer files. No row, order or column changes.

    \b
    odvs compact sales
    """
    result = odvs.open().compact(dataset)
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
    elif result.status == "unchanged":
        say(f"{result.dataset}@{result.branch} is compact already")
    else:
        say(f"Compacted {result.dataset}@{result.branch} as snapshot {result.snapshot_id}")
        sides = {"Before": result.before, "After": result.after}
        print_fields([(name, _file_summary(files)) for name, files in sides.items()])


def gc(
    dataset: Annotated[
        str | None, typer.Argument(metavar="[DATASET]", help="By default all, and the cache.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")
    ] = False,
    keep_unnamed: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="How long commits without a name stay: 12h, 30d, 4w or forever. Remembered.",
        ),
    ] = None,
    now: Annotated[
        bool,
        typer.Option("--now", help="Delete expired commits at once. Their readers would fail."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Free the space of commits that nothing needs.

    This works in two stages: it expires such commits, and deletes the files of those that expired
    at least a day ago.

    \b
    odvs gc --dry-run
    odvs gc sales --keep-unnamed 30d
    """
    _run_and_report(
        lambda: odvs.open().gc(dataset, dry_run=dry_run, keep_unnamed=keep_unnamed, now=now),
        None if as_json else _print_collected,
    )


def repair(as_json: Json = False) -> None:
    """Repair a moved or copied home, and damaged datasets.

    It mends datasets that have lost the files in which ODVS keeps their commit metadata or row
    order. It also protects what an older release stored from other engines' clean-ups. It can be
    interrupted and run again.
    """
    _run_and_report(lambda: odvs.open().repair(), None if as_json else _print_repaired)


def _run_and_report(work: Callable[[], Any], show: Callable[[Any], None] | None) -> None:
    """Run a maintenance task and print its report, with `show` or else as JSON.

    If the task fails with a report, that is printed before the error is raised.
    """
    failure = None
    try:
        report = work()
    except odvs.UpkeepError as error:
        report, failure = error.report, error
    warn(getattr(report, "warnings", ()))
    if show is None:
        print_json(report.to_dict())
    else:
        show(report)
    if failure is not None:
        raise failure


def _print_verified(report: "odvs.Verified") -> None:
    """Print a sound version's fingerprint. A damaged one is left to the error message."""
    if report.faults:
        return
    checked = count(report.files - len(report.unrecorded), "file")
    say(f"{report.dataset}@{report.version or report.snapshot_id} is whole")
    print_fields(
        [
            ("Fingerprint", report.fingerprint),
            ("Checked", f"{checked} against the recorded SHA-256"),
            ("No recorded hash", "\n".join(report.unrecorded)),
        ]
    )


def _print_collected(report: "odvs.Collected") -> None:
    """Print the commits and files that gc expired and deleted, or would in a dry run."""
    for entry in report.datasets:
        waiting = None
        if entry.due is not None:
            waiting = (
                f"{count(len(entry.waiting), 'commit')} with {size(entry.waiting_bytes)}, for gc "
                f"after {entry.due:%Y-%m-%dT%H:%M:%SZ}"
            )
        say(entry.dataset)
        print_fields(
            [
                ("Keep unnamed", entry.keep_unnamed),
                ("Pins", "\n".join(entry.pins)),
                ("Would expire" if report.dry_run else "Expired", _commit_count(entry.expired)),
                ("Would remove" if report.dry_run else "Removed", _commit_count(entry.removed)),
                ("Waiting", waiting),
            ]
        )
    files = f"{count(len(report.deleted_files), 'file')}, {size(report.freed_bytes)}"
    say(f"Would delete {files}" if report.dry_run else f"Deleted {files}")
    for location in report.deleted_files if report.dry_run else ():
        say(f"  {location}")


def _print_repaired(report: "odvs.Repaired") -> None:
    """Print how many datasets were repaired, and which files were lost or found."""
    repaired = f"Repaired {count(len(report.datasets), 'dataset')}"
    if report.former_home is not None:
        say(f"{repaired}: the home was at {report.former_home}, and is at {report.home}")
    else:
        say(repaired if report.datasets else f"The home {report.home} needs no repair")
    protected = f"{count(report.protected_files, 'file')}, from other engines' clean-ups"
    print_fields(
        [
            ("Protected", protected if report.protected_files and not report.former_home else None),
            ("Lost", "\n".join(report.lost_files)),
            ("Found again", "\n".join(report.found_files)),
        ]
    )


def _commit_count(snapshots: list[int]) -> str | None:
    return count(len(snapshots), "commit") if snapshots else None


def _file_summary(files: Any) -> str:
    """Describe a snapshot's files by their numbers and total size."""
    data, deletes = count(files.data_files, "data file"), count(files.delete_files, "delete file")
    return f"{data}, {deletes}, {size(files.size_bytes)}"
