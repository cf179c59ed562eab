"""Push two versions of the reference workload, and count the bytes that the remote receives.

    uv run python benchmarks/push.py

Exits 1 unless the second push sends under 2% of the first one's bytes.
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

from processes import forget_settings
from workloads import REFERENCE_ROWS, workload

import odvs

MAX_SHARE = 0.02


def stamps(folder: Path) -> dict[Path, tuple[int, int, int]]:
    found = {path: path.stat() for path in folder.rglob("*") if path.is_file()}
    return {path: (stat.st_size, stat.st_mtime_ns, stat.st_ino) for path, stat in found.items()}


def measure(folder: Path, rows: int) -> list[int]:
    """For each push, the size of every file at the remote that is new or was written again."""
    events = workload(folder, "events", rows)
    remote, received = folder / "remote", []
    sender, clone = odvs.open(folder / "sender"), odvs.open(folder / "clone")
    for store in (sender, clone):
        store.remote_add("origin", remote)
    print("| Push | Files | Bytes received |\n|---|--:|--:|")
    for file in (events.file(1), events.file(2)):
        version = file.stem
        sender.ingest(file, "events", version=version, key=["event_id"])
        before = stamps(remote)
        sender.push("events")
        sizes = [stamp[0] for path, stamp in stamps(remote).items() if before.get(path) != stamp]
        print(f"| {version} | {len(sizes)} | {sum(sizes):,} |")
        received.append(sum(sizes))
        # A small push that lost rows must not count.
        clone.pull("events")
        if not clone.read("events").to_arrow().equals(sender.read("events").to_arrow()):
            sys.exit(f"The clone's {version} differs")
    return received


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=REFERENCE_ROWS)
    args = parser.parse_args()
    forget_settings()
    # Away from any .env file, which could name a shared store.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        first, second = measure(Path(folder), args.rows)
    print(f"\nThe second push sent {second / first:.2%} of the first one's bytes.")
    if args.rows == REFERENCE_ROWS:
        met = second < MAX_SHARE * first
        print(f"Target (under {MAX_SHARE:.0%}): {'met' if met else 'missed'}")
        sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
