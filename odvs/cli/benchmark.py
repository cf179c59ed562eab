"""`odvs benchmark`, which compares the compression codecs on a source."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import odvs
from odvs.cli.options import Json, Source, as_keywords, one_source, with_ingest_flags
from odvs.cli.output import count, print_json, print_table, size
from odvs.ingest_options import READ_OPTIONS
from odvs.io.files import write_user_file
from odvs.option_text import split_list
from odvs.terminal import say

_NUMBER_HEADERS = ["Ratio", "Size", "Write ms", "Read ms", "Write MB/s", "Read MB/s"]


@with_ingest_flags(READ_OPTIONS)
def benchmark(
    context: typer.Context,
    source: Source,
    dataset_name: Annotated[
        str | None, typer.Option(metavar="DATASET", help="Read the source by this dataset's rules.")
    ] = None,
    codecs: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The codecs to compare: zstd, snappy, gzip or none."),
    ] = None,
    sample_n: Annotated[int, typer.Option(metavar="N", help="Rows in the sample.")] = 100_000,
    full_pipeline: Annotated[
        bool,
        typer.Option("--full-pipeline", help="Also time each ingest step, in a scratch warehouse."),
    ] = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Save the results as JSON.")
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Compare the size and speed of the compression codecs on a source.

    \b
    odvs benchmark --source sales.csv --codecs zstd snappy --full-pipeline
    """
    if context.args and not codecs:
        raise odvs.InputError(
            f"Unexpected argument {context.args[0]}.", "See odvs benchmark --help."
        )
    result = odvs.open().benchmark(
        one_source(source),
        dataset=dataset_name,
        codecs=split_list(",".join([*(codecs or []), *context.args])),
        sample_n=sample_n,
        full_pipeline=full_pipeline,
        **as_keywords(flags),
    )
    if as_json:
        print_json(result.to_dict())
    else:
        _print_benchmark(result)
    if output is not None:
        with write_user_file(output) as file:
            file.write(json.dumps(result.to_dict(), indent=2).encode() + b"\n")


def _print_benchmark(result: "odvs.Benchmark") -> None:
    """Print each codec's size and speed, the recommendation and any step timings."""
    say(f"A sample of {count(result.sample_rows, 'row')}, {size(result.raw_bytes)} in memory\n")
    rows = [
        [
            codec.codec,
            f"{codec.ratio:.2f}",
            size(codec.bytes),
            f"{codec.write_seconds * 1000:.1f}",
            f"{codec.read_seconds * 1000:.1f}",
            f"{codec.write_mb_per_second:.0f}",
            f"{codec.read_mb_per_second:.0f}",
        ]
        for codec in result.codecs
    ]
    print_table(["Codec", *_NUMBER_HEADERS], rows, right=_NUMBER_HEADERS)
    say(f"\nRecommended: {result.recommendation}, {result.reason}.")
    if result.step_seconds:
        say()
        steps = [(step, f"{seconds:.3f}") for step, seconds in result.step_seconds.items()]
        print_table(["Step", "Seconds"], steps, right=["Seconds"])
