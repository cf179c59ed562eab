"""Turn the parts' results into Markdown, and put it into the docs."""

import os
import platform
import re
from importlib.metadata import version

import psutil
from plan import Figures, Target
from processes import HERE

PAGE = HERE.parent / "docs" / "benchmarks.md"
CHART = PAGE.parent / "images" / "benchmarks.svg"
TITLES = {"events": "Reference", "wide": "Wide", "texts": "Long texts"}


def machine() -> str:
    pins = dict(re.findall(r"^(\S+)==(\S+)", (HERE / "file_peers.txt").read_text(), re.MULTILINE))
    ours = ("pyarrow", "duckdb", "pylance", "deltalake", "pyiceberg")
    versions = {name: version(name) for name in ours} | {n: pins[n] for n in ("dvc", "oxenai")}
    return (
        f"Measured on {platform.system()} {platform.machine()} with {os.cpu_count()} cores and "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        + ", ".join(f"{name} {number}" for name, number in versions.items())
        + "."
    )


def peers_table(shape: str, result: Figures) -> str:
    figures = result["figures"]
    lines = [
        f"**{TITLES[shape]}:** {figures['rows']:,} rows, a CSV of {figures['csv_mb']:,.0f} MB. "
        f"Runs: {result['runs']}.\n",
        "| | First commit | Second commit | First version | Second adds | Peak memory |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    row = (
        "| {tool} | {first_seconds:.2f} s | {second_seconds:.2f} s | {first_mb:,.1f} MB "
        "| {added_mb:,.2f} MB | {peak_mb:,.0f} MB |"
    )
    lines += [row.format(tool=tool, **each) for tool, each in figures["medians"].items()]
    return "\n".join(lines)


def measurements_table(targets: list[Target]) -> str:
    """Tabulate the figures that were measured for these targets, without limits or verdicts."""
    lines = ["| | Measured | Result |", "|---|--:|--:|"]
    lines += [f"| {t.name} | {t.behind} | {t.figure:.2f} {t.unit} |" for t in targets]
    return "\n".join(lines)


def targets_table(targets: list[Target]) -> str:
    """Tabulate each target with its limit and verdict, for the terminal."""
    lines = ["| | Measured | Figure | At most | |", "|---|--:|--:|--:|---|"]
    for target in targets:
        verdict = "met" if target.met else "missed"
        if target.is_aim:
            verdict = f"an aim, {verdict}"
        elif not target.met:
            verdict = f"**{verdict}**"
        # More digits where two would make the figure look like its target.
        digits = 4 if round(target.figure, 2) == target.most else 2
        lines.append(
            f"| {target.name} | {target.behind} | {target.figure:.{digits}f} {target.unit} "
            f"| {target.most:g} | {verdict} |"
        )
    return "\n".join(lines)


def sections(results: dict[str, Figures], targets: dict[str, list[Target]]) -> dict[str, str]:
    """Return the Markdown for each pair of markers in the page. `targets` are by part."""
    tables = [peers_table(shape, results[shape]) for shape in TITLES if shape in results]
    machines = dict.fromkeys(result["machine"] for result in results.values())
    # The peers' tables already show the figures behind those parts' targets.
    others = [target for part, each in targets.items() if part not in TITLES for target in each]
    return {"peers": "\n\n".join([*tables, *machines]), "measurements": measurements_table(others)}


def write_docs(texts: dict[str, str], svg: str) -> None:
    picture = f"![Time and bytes on the reference workload](images/{CHART.name})"
    page = PAGE.read_text()
    for name, text in (texts | {"peers": f"{picture}\n\n{texts['peers']}"}).items():
        opening, closing = f"<!-- {name} -->\n", f"<!-- /{name} -->\n"
        if opening not in page or closing not in page:
            raise SystemExit(f"{PAGE} lacks the line {opening.strip()} or {closing.strip()}")
        page = f"{page.partition(opening)[0]}{opening}\n{text}\n\n{page[page.index(closing) :]}"
    PAGE.write_text(page)
    CHART.write_text(svg)
