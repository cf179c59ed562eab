"""Measure ODVS beside its peers and against its targets.

    uv run --group peers python benchmarks/run.py

Exits 1 if a target is missed or a part fails. docs/benchmarks.md has the method.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import chart
import diff
import history
import many_commits
import peers
import report
import scale
import startup
import statements
from plan import Figures, Plan, Target
from processes import forget_settings, say
from workloads import FEWEST_ROWS, REFERENCE_ROWS

COMMITS = 1_000


class Part(NamedTuple):
    measure: Callable[[Plan], Figures]
    targets: Callable[[Figures], list[Target]] = lambda figures: []


PARTS = {
    "events": Part(partial(peers.measure, "events"), peers.targets),
    "wide": Part(partial(peers.measure, "wide")),
    "texts": Part(partial(peers.measure, "texts")),
    "diff": Part(diff.measure, diff.targets),
    "history": Part(history.measure, history.targets),
    "scale": Part(scale.measure, scale.targets),
    "commits": Part(many_commits.measure, many_commits.targets),
    "statements": Part(statements.measure, statements.targets),
    "startup": Part(startup.measure, startup.targets),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="by default all")
    add("--rows", type=int, default=REFERENCE_ROWS, help="of the reference; the others follow")
    add("--commits", type=int, default=COMMITS, help="to the small table")
    add("--runs", type=int, default=3, help="of which the median counts")
    add("--folder", type=Path, default="/var/tmp/odvs-benchmarks", help="for data and results")
    add("--saved", action="store_true", help="measure nothing, and report the saved results")
    add("--write-docs", action="store_true", help="put every part's saved results into the docs")
    args = parser.parse_args()
    for name, least in {"rows": FEWEST_ROWS, "commits": many_commits.EARLY, "runs": 1}.items():
        if getattr(args, name) < least:
            parser.error(f"--{name} must be at least {least}")
    if args.write_docs and (args.rows, args.commits) != (REFERENCE_ROWS, COMMITS):
        parser.error("--write-docs takes only results of full size")
    args.folder = args.folder.resolve()
    return args


def measure(name: str, args: argparse.Namespace, file: Path) -> None:
    """Save the part's result. One that fails leaves none, and the other parts go on."""
    say(f"== {name}")
    file.unlink(missing_ok=True)
    started = time.perf_counter()
    # Away from any .env file, which could name a shared store.
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch, contextlib.chdir(scratch):
        try:
            plan = Plan(args.folder, args.rows, args.commits, args.runs, Path(scratch))
            figures = PARTS[name].measure(plan)
        except Exception:
            traceback.print_exc()
            return
    result = {"machine": report.machine(), "runs": args.runs, "figures": figures}
    file.write_text(json.dumps(result, indent=1) + "\n")
    say(f"Saved {file} after {time.perf_counter() - started:.0f} s")


def main() -> None:
    args = parse_arguments()
    forget_settings()
    saved = args.folder / "results" / f"{args.rows}-rows-{args.commits}-commits"
    saved.mkdir(parents=True, exist_ok=True)
    for name in [] if args.saved else args.parts:
        measure(name, args, saved / f"{name}.json")

    files = {n: saved / f"{n}.json" for n in PARTS if args.write_docs or n in args.parts}
    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    by_part = {name: PARTS[name].targets(each["figures"]) for name, each in results.items()}
    targets = [target for each in by_part.values() for target in each]
    texts = report.sections(results, by_part)
    print(texts["peers"], report.targets_table(targets) if targets else "", sep="\n\n")
    if "events" in results:
        (saved / "chart.svg").write_text(chart.draw(results["events"]["figures"]["medians"]))
        say(f"The chart is {saved / 'chart.svg'}")
    if missing := [name for name in files if name not in results]:
        sys.exit(f"No results for: {', '.join(missing)}. The docs are unchanged.")
    if args.write_docs:
        report.write_docs(texts, (saved / "chart.svg").read_text())
    sys.exit(0 if all(target.met or target.is_aim for target in targets) else 1)


if __name__ == "__main__":
    main()
