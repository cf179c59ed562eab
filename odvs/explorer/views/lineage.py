"""The Lineage tab of a dataset.

It shows where a version came from, what was derived from it, and the pipelines that use it.
"""

from pathlib import PurePosixPath

import streamlit as st

from odvs import exploring
from odvs.catalog import Lineage, LineageNode
from odvs.explorer import markup, session
from odvs.explorer.markup import chip, graphviz_label, link, truncate
from odvs.explorer.style import ACCENT, INK, MUTED
from odvs.explorer.views.selection import Selection

_DEPTH = 3
_MAX_LINE_LENGTH = 44
_FILLS = {"source": "#fff6dc", "version": "#dff3f1", "external": "#dff3f1"}


def tab(selection: Selection) -> None:
    """Draw the Lineage tab: the graph, links to related versions, and the pipelines."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        depth = st.number_input("Versions to follow", 1, 50, _DEPTH, width=170)
        pages = exploring.lineage_urls(session.store(), selection.entry)
        markup.show(*(link(f"Open in {name}", url, button=True) for name, url in pages.items()))
    lineage = session.store().registry.lineage(selection.revision, depth=depth)
    with st.container(border=True, horizontal_alignment="center"):
        st.graphviz_chart(_dot(lineage))
    related = [node for node in lineage.nodes if node.kind == "version" and node.id != lineage.root]
    queries = [node.details["sql"] for node in lineage.nodes if node.kind == "query"]
    markup.facts(
        ("Related versions", markup.joined(map(_version_link, related)) if related else None),
        *(("Query", markup.code(sql)) for sql in dict.fromkeys(queries)),
    )
    _show_pipelines(selection)


def _version_link(node: LineageNode) -> markup.Html:
    """Return a link to the Lineage tab of another version in the graph."""
    version = node.details["version"] or node.details["snapshot_id"]
    anchor = session.dataset_link(node.label, node.details["table"], version=version, tab="lineage")
    return markup.tag("span", anchor, css="o-column")


def _dot(lineage: Lineage) -> str:
    """Write a lineage graph in Graphviz's DOT language.

    The steps of one commit share a box, or the graph would be too wide to read.
    """
    nodes = {node.id: node for node in lineage.nodes}
    box = {name: number for number, name in enumerate(nodes)}
    for edge in lineage.edges:
        if edge.relation == "step":
            box[edge.target] = box[edge.source]
    members: dict[int, list[LineageNode]] = {}
    for name, node in nodes.items():
        members.setdefault(box[name], []).append(node)
    lines = [
        "rankdir=LR; bgcolor=transparent; nodesep=0.25; ranksep=0.45",
        'node [shape=box style="rounded,filled" fontname=Helvetica fontsize=11 margin="0.15,0.1" '
        f'color="#c5ccd4" fontcolor="{INK}"]',
        f'edge [color="{MUTED}" arrowsize=0.7 fontname=Helvetica fontsize=10]',
    ]
    for number, group in members.items():
        label = graphviz_label(
            *(truncate(line, _MAX_LINE_LENGTH) for node in group for line in _node_lines(node))
        )
        root = f'color="{ACCENT}" penwidth=2' if group[0].id == lineage.root else ""
        fill = _FILLS.get(group[0].kind, "#f4f6f8")
        lines.append(f'{number} [label={label} fillcolor="{fill}" {root}]')
    for edge in lineage.edges:
        if box[edge.source] != box[edge.target]:
            plain = edge.relation in ("read", "made")
            look = "" if plain else f"[style=dashed label={edge.relation}]"
            lines.append(f"{box[edge.source]} -> {box[edge.target]} {look}")
    return "digraph {\n" + "\n".join(lines) + "\n}"


def _node_lines(node: LineageNode) -> list[str]:
    """Return the lines of a graph node's label."""
    if node.kind == "step":
        return [f"{node.label}: {node.summary}"]
    label = PurePosixPath(node.label).name if node.kind == "source" else node.label
    return list(filter(None, [label or node.label, node.summary, "and more…" * node.truncated]))


def _show_pipelines(selection: Selection) -> None:
    """Draw a table of the pipelines that read or write the dataset."""
    markup.heading("Pipelines that use it")
    uses = session.store().registry.pipelines(selection.entry.stored_name)
    markup.warn(uses.warnings)
    if not uses.pipelines:
        markup.hint("None yet. ", link("Build one", session.url("pipelines", tab="build")))
        return
    rows = (
        [
            link(use.pipeline, session.url("pipelines"))
            if use.kind == "pipeline"
            else use.pipeline,
            chip("reads it", "info") if use.role == "read" else chip("writes it", "good"),
            " in ".join(filter(None, [use.kind, use.namespace])),
            use.revision or "main",
            markup.chips(use.columns or ()) or markup.muted("all"),
        ]
        for use in uses.pipelines
    )
    markup.table(["Pipeline", "Role", "Known from", "Revision", "Columns"], rows)
