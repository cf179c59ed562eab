"""The dataset and version that the dataset page shows, and the picker of versions."""

from collections.abc import Sequence
from dataclasses import dataclass

import streamlit as st

import odvs
from odvs.catalog import Entry
from odvs.explorer import session
from odvs.explorer.charts import commit_name
from odvs.exploring import GraphCommit


@dataclass(frozen=True)
class Selection:
    """The dataset and version that a tab is drawn for.

    An external dataset has no commits and no version.
    """

    entry: Entry
    commits: Sequence[GraphCommit]
    version: odvs.Info | None

    @property
    def info(self) -> odvs.Info:
        """The selected version, for the tabs that are offered only when there is one."""
        assert self.version is not None, "this tab is not offered without a version"
        return self.version

    @property
    def revision(self) -> str:
        """The selected version as DATASET@SNAPSHOT_ID, or the dataset's name if there is none."""
        return snapshot_revision(self.version) if self.version else self.entry.stored_name


def snapshot_revision(info: odvs.Info) -> str:
    """Return DATASET@SNAPSHOT_ID, which always means the same rows and so can key a cache."""
    return f"{info.table}@{info.snapshot_id}"


def pick_version(
    commits: Sequence[GraphCommit],
    label: str,
    parameter: str,
    default: str,
    resets: Sequence[str] = (),
) -> str:
    """Draw a picker of branches and versions whose choice is kept in the URL, and return it.

    Besides those listed, any revision may be typed, such as `main~2` or a date.
    """
    branches = sorted({b for c in commits for b in c.branches}, key=lambda b: (b != "main", b))
    asked = st.query_params.get(parameter) or default
    options = list(dict.fromkeys([*branches, *map(commit_name, commits), asked]))
    session.url_widget(
        st.selectbox,
        label,
        parameter,
        default,
        read=lambda _: asked,
        resets=["page", *resets],
        options=options,
        accept_new_options=True,
    )
    return asked


def version_of(entry: Entry, asked: str) -> odvs.Info:
    """Look up the version of a dataset that `asked`, the text after an @, names."""
    if "@" in asked:
        raise odvs.InputError("A version has no @ in it.", "Give only what comes after the @.")
    return session.store().info(f"{entry.stored_name}@{asked}")
