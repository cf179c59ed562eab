"""What each step would do to an uploaded file."""

import streamlit as st

from odvs.explorer import grids, markup
from odvs.explorer.advice import worded
from odvs.explorer.markup import chip, count, number
from odvs.explorer.views.benchmark import codec_table
from odvs.explorer.views.options import labels
from odvs.exploring import DryRun


def report(found: DryRun) -> None:
    result = found.result
    markup.heading("Preview")
    markup.figures(
        ("Rows read", number(result.rows_read)),
        ("Duplicates", number(result.duplicates)),
        ("Empty rows", number(result.empty_rows)),
        ("Stale rows", number(result.stale_rows)),
        ("Rows kept", number(result.rows_kept)),
        ("Schema", result.schema_version),
    )
    # The table below has the contract's.
    shown = (text for text in result.warnings if not text.startswith("Contract: "))
    markup.warn(worded(text, labels()) for text in shown)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        _transforms(found)
    with right:
        if result.benchmark:
            markup.heading("Codecs")
            codec_table(result.benchmark)
        _validation(found)
    with st.container():
        if found.diff is None:
            markup.heading("First rows")
            markup.hint(f"{result.dataset} is a new dataset, so there is nothing to compare with.")
            grids.rows(found.first_rows, [column.type for column in found.columns])
        else:
            markup.heading(f"Changes against {found.diff.old}")
            grids.diff(found.diff)


def _transforms(found: DryRun) -> None:
    result = found.result
    markup.heading("Transforms")
    rows: list[list[markup.Content]] = [
        [markup.code(step.name), count(step.changed, step.unit)]
        for step in result.transforms
        if step.unit != "version"
    ]
    rows += [[f"Read as null in {name}", count(n, "cell")] for name, n in result.null_words.items()]
    if rows:
        markup.table(["Step", "Changed"], rows, right={1})
    else:
        markup.hint("They are off: the file is stored as it is.")


def _validation(found: DryRun) -> None:
    markup.heading("Validation")
    if (checked := found.result.validation) is None:
        markup.hint("The dataset has no contract. Add one under More options.")
        return
    verdict = f"{count(checked.rules, 'rule')}, {count(len(checked.failures), 'warning')}"
    markup.say(chip("passed", "good"), verdict)
    if checked.failures:
        markup.notice("warn", "\n".join(map(str, checked.failures)))
