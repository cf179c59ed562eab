"""The preview on the upload page: what each ingest step would do to the file."""

import streamlit as st

from odvs.explorer import grids, markup
from odvs.explorer.markup import chip, count, number
from odvs.explorer.rewording import reword
from odvs.explorer.views.benchmark import codec_table
from odvs.explorer.views.options import labels
from odvs.exploring import DryRun


def report(dry_run: DryRun) -> None:
    """Draw a dry run's counts, transforms, codecs and validation, and its diff or first rows."""
    result = dry_run.result
    markup.heading("Preview")
    markup.figures(
        ("Rows read", number(result.rows_read)),
        ("Duplicates", number(result.duplicates)),
        ("Empty rows", number(result.empty_rows)),
        ("Stale rows", number(result.stale_rows)),
        ("Rows kept", number(result.rows_kept)),
        ("Schema", result.schema_version),
    )
    # The contract's warnings are left to the Validation section below.
    warnings = (text for text in result.warnings if not text.startswith("Contract: "))
    markup.warn(reword(text, labels()) for text in warnings)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        _show_transforms(dry_run)
    with right:
        if result.benchmark:
            markup.heading("Codecs")
            codec_table(result.benchmark)
        _show_validation(dry_run)
    with st.container():
        if dry_run.diff is None:
            markup.heading("First rows")
            markup.hint(f"{result.dataset} is a new dataset, so there is nothing to compare with.")
            grids.show_rows(dry_run.first_rows, [column.type for column in dry_run.columns])
        else:
            markup.heading(f"Changes against {dry_run.diff.old}")
            grids.show_diff(dry_run.diff)


def _show_transforms(dry_run: DryRun) -> None:
    """Draw how much each transform changed."""
    result = dry_run.result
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


def _show_validation(dry_run: DryRun) -> None:
    """Draw the result of the contract's check, with its warnings."""
    markup.heading("Validation")
    if (checked := dry_run.result.validation) is None:
        markup.hint("The dataset has no contract. Add one under More options.")
        return
    verdict = f"{count(checked.rules, 'rule')}, {count(len(checked.failures), 'warning')}"
    markup.say(chip("passed", "good"), verdict)
    if checked.failures:
        markup.notice("warn", "\n".join(map(str, checked.failures)))
