"""Where a version came from, what was made of it, and the pipelines that use the dataset."""

from pathlib import PurePosixPath

import streamlit as st

from odvs import exploring
from odvs.catalog import Lineage, LineageNode
from odvs.explorer import markup, session
from odvs.explorer.markup import chip, cut, graphed, link
from odvs.explorer.style import ACCENT, INK, MUTED
from odvs.explorer.views.shown import Shown

_DEPTH = 3
_LONGEST_LINE = 44
_FILLS = {"source": "#fff6dc", "version": "#dff3f1", "external": "#dff3f1"}


def tab(shown: Shown) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        depth = st.number_input("Versions to follow", 1, 50, _DEPTH, width=170)
        pages = exploring.pages_elsewhere(session.store(), shown.entry)
        markup.show(*(link(f"Open in {name}", url, button=True) for name, url in pages.items()))
    found = session.store().registry.lineage(shown.revision, depth=depth)
    with st.container(border=True, horizontal_alignment="center"):
        st.graphviz_chart(_dot(found))
    related = [node for node in found.nodes if node.kind == "version" and node.id != found.root]
    queries = [node.details["sql"] for node in found.nodes if node.kind == "query"]
    markup.facts(
        ("Related versions", markup.joined(map(_version_link, related)) if related else None),
        *(("Query", markup.code(sql)) for sql in dict.fromkeys(queries)),
    )
    _pipelines(shown)


def _version_link(node: LineageNode) -> markup.Html:
    version = node.details["version"] or node.details["snapshot_id"]
    found = session.dataset_link(node.label, node.details["table"], version=version, tab="lineage")
    return markup.tag("span", found, css="o-column")


def _dot(lineage: Lineage) -> str:
    """The steps of one commit share a box, or the graph would be too wide to read."""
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
        label = graphed(*(cut(line, _LONGEST_LINE) for node in group for line in _lines(node)))
        root = f'color="{ACCENT}" penwidth=2' if group[0].id == lineage.root else ""
        fill = _FILLS.get(group[0].kind, "#f4f6f8")
        lines.append(f'{number} [label={label} fillcolor="{fill}" {root}]')
    for edge in lineage.edges:
        if box[edge.source] != box[edge.target]:
            plain = edge.relation in ("read", "made")
            look = "" if plain else f"[style=dashed label={edge.relation}]"
            lines.append(f"{box[edge.source]} -> {box[edge.target]} {look}")
    return "digraph {\n" + "\n".join(lines) + "\n}"


def _lines(node: LineageNode) -> list[str]:
    if node.kind == "step":
        return [f"{node.label}: {node.summary}"]
    label = PurePosixPath(node.label).name if node.kind == "source" else node.label
    return list(filter(None, [label or node.label, node.summary, "and more…" * node.truncated]))


def _pipelines(shown: Shown) -> None:
    markup.heading("Pipelines that use it")
    found = session.store().registry.pipelines(shown.entry.stored_name)
    markup.warn(found.warnings)
    if not found.pipelines:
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
        for use in found.pipelines
    )
    markup.table(["Pipeline", "Role", "Known from", "Revision", "Columns"], rows)
