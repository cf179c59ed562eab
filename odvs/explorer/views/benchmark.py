"""The page that compares the compression codecs on a file or a stored version."""

import streamlit as st

import odvs
from odvs import exploring
from odvs.explorer import charts, markup, session
from odvs.explorer.views.options import OptionInputs, as_keywords, labels

_KEY = "benchmark"


def page() -> None:
    """Draw the benchmark page, and run the benchmark when its button is clicked."""
    markup.title(
        "Compression benchmark",
        "How small and how fast each Parquet codec is on your rows. Nothing is stored.",
    )
    session.show_message()
    store = session.store()
    of_file = session.tabs("of", {"dataset": "A dataset", "file": "A file"}) == "file"
    left, right = st.columns([3, 1])
    file, entry = None, None
    if of_file:
        file = left.file_uploader("A CSV, Excel, JSON, Parquet, Arrow, Feather or ORC file")
    else:
        entries = store.registry.list(external=False).entries
        names = {entry.name: entry for entry in entries}
        entry = names.get(left.selectbox("Dataset", names, placeholder="There is none yet") or "")
    rows = right.number_input("Rows to sample", 1, 1_000_000, 100_000, 10_000)
    with session.errors_inline(labels()):
        options = (
            {}
            if file is None
            else as_keywords(OptionInputs(f"benchmark:{file.name}").read_options())
        )
        request = file and file.file_id, entry and entry.snapshot_id, rows, options
        if st.button("Run the benchmark", type="primary", disabled=not (file or entry)):
            with session.errors_as_message(labels()), st.spinner("Measuring…"):
                if file is not None:
                    with session.temporary_upload(file) as upload:
                        result = exploring.benchmark_upload(store, upload, rows, **options)
                elif entry is not None:
                    result = exploring.benchmark_version(store, entry.stored_name, rows)
            st.session_state[_KEY] = request, result
        if st.session_state.get(_KEY, [None])[0] == request:
            _show_result(st.session_state[_KEY][1])


def _show_result(benchmark: odvs.Benchmark) -> None:
    """Draw the recommended codec, and the charts of ratio, latency and throughput."""
    markup.notice(
        "good",
        markup.tag("b", benchmark.recommendation),
        f" is the best here: {benchmark.reason}. The sample has "
        f"{markup.count(benchmark.sample_rows, 'row')}, "
        f"{markup.size(benchmark.raw_bytes)} in memory.",
    )
    codecs, names = benchmark.codecs, [result.codec for result in benchmark.codecs]
    ratio, latency, throughput = st.columns(3, gap="medium")
    with ratio:
        markup.heading("Ratio", markup.muted(" · more is better"))
        charts.bar_chart("ratio", names, {"Ratio": [c.ratio for c in codecs]}, "times smaller", 1)
    with latency:
        markup.heading("Latency", markup.muted(" · less is better"))
        write, read = (
            [1000 * c.write_seconds for c in codecs],
            [1000 * c.read_seconds for c in codecs],
        )
        charts.bar_chart("latency", names, {"Write": write, "Read": read}, "ms", 1)
    with throughput:
        markup.heading("Throughput", markup.muted(" · more is better"))
        write, read = (
            [c.write_mb_per_second for c in codecs],
            [c.read_mb_per_second for c in codecs],
        )
        charts.bar_chart("throughput", names, {"Write": write, "Read": read}, "MB/s", 0)
    codec_table(benchmark)


def codec_table(benchmark: odvs.Benchmark) -> None:
    """Draw a table of each codec's size, ratio and timings, with the best one marked."""
    best = markup.chip("best", "good")
    rows: list[list[markup.Content]] = [
        [
            markup.joined([f"{c.codec} ", best if c.codec == benchmark.recommendation else None]),
            markup.size(c.bytes),
            f"{c.ratio:.2f}",
            *(f"{1000 * seconds:,.1f} ms" for seconds in (c.write_seconds, c.read_seconds)),
        ]
        for c in benchmark.codecs
    ]
    markup.table(["Codec", "Size of the sample", "Ratio", "Write", "Read"], rows, right=range(1, 5))
