"""Comparing the codecs on a file or a stored version."""

import streamlit as st

import odvs
from odvs import exploring
from odvs.explorer import charts, markup, session
from odvs.explorer.views.options import Boxes, as_keywords, labels

_KEY = "benchmark"


def page() -> None:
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
    with session.reported(labels()):
        options = {} if file is None else as_keywords(Boxes(f"benchmark:{file.name}").reading())
        stamp = file and file.file_id, entry and entry.snapshot_id, rows, options
        if st.button("Run the benchmark", type="primary", disabled=not (file or entry)):
            with session.answered(labels()), st.spinner("Measuring…"):
                if file is not None:
                    with session.received(file) as upload:
                        found = exploring.benchmark_upload(store, upload, rows, **options)
                elif entry is not None:
                    found = exploring.benchmark_version(store, entry.stored_name, rows)
            st.session_state[_KEY] = stamp, found
        if st.session_state.get(_KEY, [None])[0] == stamp:
            _report(st.session_state[_KEY][1])


def _report(found: odvs.Benchmark) -> None:
    markup.notice(
        "good",
        markup.tag("b", found.recommendation),
        f" is the best here: {found.reason}. The sample has "
        f"{markup.count(found.sample_rows, 'row')}, {markup.size(found.raw_bytes)} in memory.",
    )
    codecs, names = found.codecs, [result.codec for result in found.codecs]
    ratio, latency, throughput = st.columns(3, gap="medium")
    with ratio:
        markup.heading("Ratio", markup.muted(" · more is better"))
        charts.bars("ratio", names, {"Ratio": [c.ratio for c in codecs]}, "times smaller", 1)
    with latency:
        markup.heading("Latency", markup.muted(" · less is better"))
        write, read = (
            [1000 * c.write_seconds for c in codecs],
            [1000 * c.read_seconds for c in codecs],
        )
        charts.bars("latency", names, {"Write": write, "Read": read}, "ms", 1)
    with throughput:
        markup.heading("Throughput", markup.muted(" · more is better"))
        write, read = (
            [c.write_mb_per_second for c in codecs],
            [c.read_mb_per_second for c in codecs],
        )
        charts.bars("throughput", names, {"Write": write, "Read": read}, "MB/s", 0)
    codec_table(found)


def codec_table(found: odvs.Benchmark) -> None:
    best = markup.chip("best", "good")
    rows: list[list[markup.Content]] = [
        [
            markup.joined([f"{c.codec} ", best if c.codec == found.recommendation else None]),
            markup.size(c.bytes),
            f"{c.ratio:.2f}",
            *(f"{1000 * seconds:,.1f} ms" for seconds in (c.write_seconds, c.read_seconds)),
        ]
        for c in found.codecs
    ]
    markup.table(["Codec", "Size of the sample", "Ratio", "Write", "Read"], rows, right=range(1, 5))
