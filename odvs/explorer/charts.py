"""Plotly's figures. Users' text reaches them through `plotted`."""

from collections.abc import Sequence

import plotly.graph_objects as go
import streamlit as st

from odvs.explorer.markup import count, cut, moment, plotted
from odvs.explorer.style import ACCENT, INK, LINE, SERIES
from odvs.exploring import NO_BRANCH, Commit

# More labels than this would overlap, and are left to the hover text.
_MAX_LABELS = 14


def _draw(figure: go.Figure, height: int, key: str) -> None:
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


def bars(
    key: str,
    labels: Sequence[str],
    series: dict[str, Sequence[float]],
    unit: str,
    digits: int | None = None,
) -> None:
    """With `digits`, each bar shows its value."""
    # By place, since Plotly would join equal labels and read some as dates.
    places, figure = list(range(len(labels))), go.Figure()
    for (name, values), colour in zip(series.items(), SERIES, strict=False):
        texts = [f"{value:,.{digits or 0}f}" for value in values]
        figure.add_bar(
            x=places,
            y=list(values),
            name=plotted(name),
            marker_color=colour,
            text=None if digits is None else texts,
            textposition="outside",
            cliponaxis=False,
            hoverinfo="text",
            hovertext=[plotted(a, f"{b} {unit}") for a, b in zip(labels, texts, strict=True)],
        )
    ticks = places[:: 1 if len(places) <= _MAX_LABELS else 4]
    figure.update_xaxes(tickvals=ticks, ticktext=[plotted(cut(labels[at], 24)) for at in ticks])
    figure.update_xaxes(showgrid=False)
    figure.update_yaxes(title_text=plotted(unit), title_standoff=12)
    figure.update_layout(showlegend=len(series) > 1)
    _draw(figure, 300, key)


def name_of(commit: Commit) -> str:
    return commit.version or str(commit.snapshot_id)


def history(commits: Sequence[Commit], chosen: int) -> None:
    """`commits` are newest first. Each branch has a line, and time runs to the right."""
    lanes = sorted({commit.lane for commit in commits}, key=lambda lane: (lane != "main", lane))
    at = {c.snapshot_id: (-number, lanes.index(c.lane)) for number, c in enumerate(commits)}
    figure = go.Figure()
    for row, lane in enumerate(lanes):
        own, colour = [c for c in commits if c.lane == lane], SERIES[row % len(SERIES)]
        ends = [
            point
            for commit in own
            for parent in commit.parent_ids
            if parent in at
            for point in (at[parent], at[commit.snapshot_id], (None, None))
        ]
        xs, ys = [x for x, _ in ends], [y for _, y in ends]
        figure.add_scatter(x=xs, y=ys, mode="lines", line_color=colour, hoverinfo="skip", zorder=-1)
        figure.add_scatter(
            x=[at[commit.snapshot_id][0] for commit in own],
            y=[row] * len(own),
            mode="markers+text" if len(commits) <= _MAX_LABELS else "markers",
            text=[plotted(cut(commit.version or "", 18)) for commit in own],
            textposition="top center",
            cliponaxis=False,
            marker={
                "size": [20 if commit.snapshot_id == chosen else 13 for commit in own],
                "color": [colour if commit.version else "#fff" for commit in own],
                "line": {"color": colour, "width": 2},
                "opacity": 1,
            },
            hoverinfo="text",
            hovertext=[_about(commit) for commit in own],
            hoverlabel={"bgcolor": "#fff", "bordercolor": ACCENT, "font_color": INK},
        )
    names = ["no branch" if lane == NO_BRANCH else plotted(cut(lane, 24)) for lane in lanes]
    figure.update_yaxes(tickvals=list(range(len(lanes))), ticktext=names, ticklabelstandoff=8)
    figure.update_yaxes(range=[len(lanes) - 0.5, -0.8])
    figure.update_xaxes(visible=False, range=[0.5 - len(commits), 0.5])
    figure.update_layout(showlegend=False)
    _draw(figure, 70 + 55 * len(lanes), "history")


def _about(commit: Commit) -> str:
    rows = None if commit.rows is None else count(commit.rows, "row")
    lines = name_of(commit), cut(commit.message or "", 80), moment(commit.time), rows
    return plotted(*filter(None, lines))
