"""The form that builds a new pipeline, on the Build tab of the Pipelines page."""

from datetime import datetime, time
from functools import cache
from typing import Any
from zoneinfo import available_timezones

import streamlit as st

from odvs.explorer import grids, markup, session
from odvs.pipelines import ApplicationInfo, read_yaml

_SQL = "ExecuteSQL"
_MAX_STEPS = 20
_ON_CHANGE, _ON_SCHEDULE = "Whenever an input changes", "On a schedule"
LABELS = {"odvs pipeline run --queue": "Run now", "odvs pipeline update": "Edit"}
_DRAFT = session.FormDraft("new pipeline")


def form() -> None:
    """Draw the form for a new pipeline, and save or preview it when asked to."""
    store = session.store()
    datasets = [entry.stored_name for entry in store.registry.list(external=False).entries]
    left, right = st.columns([1, 2])
    name = left.text_input(
        "Pipeline name", placeholder="Such as Item Takings", **_DRAFT.box("name")
    )
    definition: dict[str, Any] = {
        "name": name,
        "description": right.text_input("Description", **_DRAFT.box("about")) or None,
    }
    definition["steps"] = _step_inputs(datasets)
    markup.heading("Inputs and output")
    first, second, third = st.columns(3)
    definition["requires"] = first.multiselect(
        "Requires",
        datasets,
        accept_new_options=True,
        placeholder="Choose or type a dataset",
        help="A run waits until these exist. They need not exist yet.",
        **_DRAFT.box("requires"),
    )
    output = second.text_input(
        "Publishes", placeholder="A dataset of the pipeline's name", **_DRAFT.box("output")
    )
    key = third.multiselect(
        "Key of the output", [], accept_new_options=True, placeholder="None", **_DRAFT.box("key")
    )
    definition["publishes"] = [{"dataset": output or name, "key": key or None}]
    with st.expander("Engine, and particular versions or partitions"):
        definition["engine"] = st.selectbox(
            "Engine", ["local", "spark"], width=200, **_DRAFT.box("engine")
        )
        reads = st.text_area(
            "Reads, as YAML",
            placeholder="sales: cafe_sales@1.x\nday: {dataset: orders, partition: previous_day}",
            help="Steps read these rows under the names on the left.",
            **_DRAFT.box("reads"),
        )
    definition |= _trigger_inputs()
    with st.container(horizontal=True):
        saved = st.button("Save", type="primary", key=_DRAFT.key("save"))
        previewed = st.button("Preview the result")
    with session.errors_as_message(LABELS):
        if previewed:
            unpublished = {"name": name or "Preview", "publishes": [], "reads": read_yaml(reads)}
            preview(definition | unpublished)
        if saved:
            created = store.pipelines.create(definition | {"reads": read_yaml(reads)})
            st.query_params.clear()
            st.session_state["steps"] = 1
            _DRAFT.discard()
            session.rerun_with_success(f"Created {created.name}.", warnings=created.warnings)


def preview(definition: Any) -> None:
    """Run a pipeline's definition without storing anything, and draw the first rows."""
    with st.spinner("Running the steps…"):
        result = session.store().pipelines.preview(definition)
    markup.heading(f"Result of {result.step}")
    headers = [grids.column_header(column.name, column.type) for column in result.columns]
    markup.table(
        headers, ([markup.cell(value) for value in row] for row in result.rows), css="data"
    )
    amount = markup.count(len(result.rows), "row")
    markup.hint(f"{'The first ' if result.more else ''}{amount}. Nothing was stored.")


def _step_inputs(datasets: list[str]) -> list[dict[str, Any]]:
    """Draw the inputs of every step, with buttons to add and remove one, and return the steps."""
    markup.heading("Steps")
    tables = markup.chips(datasets[:30])
    markup.hint("A step reads datasets and earlier steps by name. ", tables)
    usable = {one.name: one for one in session.store().pipelines.applications() if not one.error}
    total, steps = st.session_state.setdefault("steps", 1), list[dict[str, Any]]()
    with st.container():
        for number in range(1, total + 1):
            with st.container(border=True):
                steps.append(
                    _one_step_inputs(number, usable, [*(step["name"] for step in steps), *datasets])
                )
    with st.container(horizontal=True):
        for label, wanted in (("Add a step", total + 1), ("Remove the last", total - 1)):
            st.button(
                label,
                on_click=st.session_state.update,
                args=[{"steps": wanted}],
                disabled=not 1 <= wanted <= _MAX_STEPS,
            )
    return steps


def _one_step_inputs(
    number: int, usable: dict[str, ApplicationInfo], tables: list[str]
) -> dict[str, Any]:
    """Draw the inputs of one step, and return its part of the definition."""
    key, (left, right) = f"step:{number}", st.columns([1, 3])
    name = left.text_input("Step name", f"step_{number}", **_DRAFT.box(f"{key}:name"))
    info = usable[left.selectbox("Application", list(usable), **_DRAFT.box(f"{key}:application"))]
    step: dict[str, Any] = {"name": name, "application": info.name}
    with right:
        if info.name == _SQL:
            example = "SELECT item, sum(total_spent) AS takings\nFROM cafe_sales GROUP BY item"
            sql = st.text_area(
                "SQL", placeholder=example, height=145, **_DRAFT.box(f"sql-{number}")
            )
            return step | {"parameters": {"sql": sql}}
        markup.hint(info.description, "\nIts inputs, in order: ", markup.chips(info.inputs))
        inputs = st.multiselect(
            "Inputs", tables, accept_new_options=True, **_DRAFT.box(f"{key}:inputs")
        )
        return step | {"inputs": inputs, "parameters": _parameter_inputs(info, _DRAFT.box(key))}


@cache
def _time_zones() -> list[str]:
    return ["UTC", *sorted(available_timezones() - {"UTC"})]


def _trigger_inputs() -> dict[str, Any]:
    """Draw the choice of when the pipeline runs, and return its `on_change` or `schedule`."""
    markup.heading("When it runs")
    choices = ["On request", _ON_CHANGE, _ON_SCHEDULE]
    chosen = st.radio(
        "When", choices, horizontal=True, label_visibility="collapsed", **_DRAFT.box("when")
    )
    with st.container():
        if chosen != _ON_SCHEDULE:
            return {"on_change": chosen == _ON_CHANGE}
        boxes = st.columns(4)
        cron = boxes[0].text_input(
            "Cron",
            "0 6 * * *",
            help="Minute, hour, day, month and weekday; or `@daily`, `@hourly`.",
            **_DRAFT.box("cron"),
        )
        day = boxes[1].date_input(
            "Start date", None, help="Nothing is due before it.", **_DRAFT.box("day")
        )
        hour = boxes[2].time_input("Start time", time(), **_DRAFT.box("hour"))
        zone = boxes[3].selectbox("Time zone", _time_zones(), **_DRAFT.box("zone"))
    start = day and datetime.combine(day, hour).isoformat()
    return {"schedule": {"cron": cron, "start": start, "timezone": zone}}


def type_of(schema: dict[str, Any]) -> str:
    """Name the type that a parameter's JSON schema allows, as in "string or null"."""
    choices = [*map(str, schema.get("enum", ())), *map(type_of, schema.get("anyOf", ()))]
    return " or ".join(choices) or str(schema.get("type", "object"))


def _parameter_inputs(info: ApplicationInfo, step: dict[str, Any]) -> dict[str, Any]:
    """Draw an input for each of an application's parameters, and return those that are filled in.

    `step` has the widget options of the step, with the start of their keys.
    """
    given = {}
    for number, (name, schema) in enumerate(info.parameters.get("properties", {}).items(), 1):
        need = "required" if name in info.parameters.get("required", ()) else "optional"
        markup.say(markup.code(name), markup.muted(f" ({need}) {schema.get('description', '')}"))
        options = {"key": f"{step['key']}:{info.name}:{name}", "label_visibility": "collapsed"}
        value = _parameter_input(schema, f"Parameter {number}", step | options)
        if value not in (None, ""):
            given[name] = value
    return given


def _parameter_input(schema: dict[str, Any], label: str, common: dict[str, Any]) -> Any:
    """Draw the widget that suits a parameter's JSON schema, and return its value."""
    # An optional parameter is its type or null.
    kinds = [one for one in schema.get("anyOf", [schema]) if one.get("type") != "null"]
    only, default = kinds[0] if len(kinds) == 1 else {}, schema.get("default")
    example = "" if default is None else str(default)
    if "enum" in only or only.get("type") == "boolean":
        options = only.get("enum", [True, False])
        return st.selectbox(label, options, index=None, placeholder=example, **common)
    if only.get("type") in ("integer", "number"):
        step = 1 if only["type"] == "integer" else 0.1
        return st.number_input(label, value=None, step=step, placeholder=example, **common)
    if only.get("type") == "string":
        return st.text_input(label, placeholder=example, **common)
    return read_yaml(st.text_input(label, placeholder="As YAML, such as [a, b]", **common))
