"""The Plotly charts: bar charts and the commit graph.

Users' text must reach them through `markup.plotly_text`.
"""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go
import streamlit as st

import odvs
from odvs.explorer.markup import count, plotly_text, truncate, utc_minute
from odvs.explorer.style import ACCENT, INK, LINE, SERIES
from odvs.exploring import NO_BRANCH, GraphCommit

# More labels than this would overlap, and are left to the hover text.
_MAX_LABELS = 14


def _draw(figure: go.Figure, height: int, key: str) -> None:
    """Apply the explorer's look to a figure, and put it on the page."""
    figure.update_layout(
        template="none",
        height=height,
        margin={"l": 10, "r": 10, "t": 30, "b": 10},
        font={"family": "Source Sans, sans-serif", "size": 13, "color": INK},
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        barcornerradius=3,
    )
    figure.update_xaxes(automargin=True, gridcolor=LINE, zeroline=False, fixedrange=True)
    figure.update_yaxes(automargin=True, gridcolor=LINE, zeroline=False, fixedrange=True)
    st.plotly_chart(figure, theme=None, key=key, config={"displayModeBar": False})


def bar_chart(
    key: str,
    labels: Sequence[str],
    series: Mapping[str, Sequence[float]],
    unit: str,
    digits: int | None = None,
    sparse: bool = True,
) -> None:
    """Draw a bar for each label in each series. With `digits`, each bar shows its value.

    With `sparse`, only some of many labels are written, which suits the bins of a histogram.
    """
    # The bars are placed by number, since Plotly would join equal labels and read some as dates.
    places, figure = list(range(len(labels))), go.Figure()
    for (name, values), colour in zip(series.items(), SERIES, strict=False):
        texts = [f"{value:,.{digits or 0}f}" for value in values]
        figure.add_bar(
            x=places,
            y=list(values),
            name=plotly_text(name),
            marker_color=colour,
            text=None if digits is None else texts,
            textposition="outside",
            cliponaxis=False,
            hoverinfo="text",
            hovertext=[plotly_text(a, f"{b} {unit}") for a, b in zip(labels, texts, strict=True)],
        )
    ticks = places[:: 4 if sparse and len(places) > _MAX_LABELS else 1]
    figure.update_xaxes(
        tickvals=ticks, ticktext=[plotly_text(truncate(labels[at], 24)) for at in ticks]
    )
    figure.update_xaxes(showgrid=False)
    figure.update_yaxes(title_text=plotly_text(unit), title_standoff=12)
    figure.update_layout(showlegend=len(series) > 1)
    _draw(figure, 300, key)


def commit_name(commit: odvs.LogEntry) -> str:
    """Return a commit's version name, or else its snapshot id."""
    return commit.version or str(commit.snapshot_id)


def commit_graph(commits: Sequence[GraphCommit], chosen: int) -> None:
    """Draw commits, given newest first, as one line for each branch with time running right.

    The commit whose snapshot id is `chosen` gets a larger dot.
    """
    lanes = sorted({commit.lane for commit in commits}, key=lambda lane: (lane != "main", lane))
    at = {c.snapshot_id: (-number, lanes.index(c.lane)) for number, c in enumerate(commits)}
    figure = go.Figure()
    for row, lane in enumerate(lanes):
        on_branch, colour = [c for c in commits if c.lane == lane], SERIES[row % len(SERIES)]
        ends = [
            point
            for commit in on_branch
            for parent in commit.parent_ids
            if parent in at
            for point in (at[parent], at[commit.snapshot_id], (None, None))
        ]
        xs, ys = [x for x, _ in ends], [y for _, y in ends]
        figure.add_scatter(x=xs, y=ys, mode="lines", line_color=colour, hoverinfo="skip", zorder=-1)
        figure.add_scatter(
            x=[at[commit.snapshot_id][0] for commit in on_branch],
            y=[row] * len(on_branch),
            mode="markers+text" if len(commits) <= _MAX_LABELS else "markers",
            text=[plotly_text(truncate(commit.version or "", 18)) for commit in on_branch],
            textposition="top center",
            cliponaxis=False,
            marker={
                "size": [20 if commit.snapshot_id == chosen else 13 for commit in on_branch],
                "color": [colour if commit.version else "#fff" for commit in on_branch],
                "line": {"color": colour, "width": 2},
                "opacity": 1,
            },
            hoverinfo="text",
            hovertext=[_hover_text(commit) for commit in on_branch],
            hoverlabel={"bgcolor": "#fff", "bordercolor": ACCENT, "font_color": INK},
        )
    names = [
        "no branch" if lane == NO_BRANCH else plotly_text(truncate(lane, 24)) for lane in lanes
    ]
    figure.update_yaxes(tickvals=list(range(len(lanes))), ticktext=names, ticklabelstandoff=8)
    figure.update_yaxes(range=[len(lanes) - 0.5, -0.8])
    figure.update_xaxes(visible=False, range=[0.5 - len(commits), 0.5])
    figure.update_layout(showlegend=False)
    _draw(figure, 70 + 55 * len(lanes), "history")


def _hover_text(commit: GraphCommit) -> str:
    """Return a commit's hover text: its name, message, time and row count."""
    rows = None if commit.rows is None else count(commit.rows, "row")
    lines = commit_name(commit), truncate(commit.message or "", 80), utc_minute(commit.time), rows
    return plotly_text(*filter(None, lines))
