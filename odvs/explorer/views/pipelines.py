"""The Pipelines page: the saved pipelines, their editor, and the applications of steps."""

import streamlit as st

import odvs
from odvs.explorer import markup, session
from odvs.explorer.markup import Tone, chip, chips, joined, utc_minute
from odvs.explorer.views import builder
from odvs.explorer.views.builder import type_of
from odvs.pipelines import Pipeline, PipelineRun, Status, read_yaml

_REFRESH_SECONDS = 4
_ACTIVE_STATES = ("waiting", "queued", "running")
_TONES: dict[str, Tone] = {
    "waiting": "warn",
    "queued": "info",
    "running": "info",
    "succeeded": "good",
    "failed": "bad",
    "broken": "bad",
}


def page() -> None:
    """Draw the Pipelines page."""
    markup.title("Pipelines", "A pipeline makes datasets from other datasets, and Dagster runs it.")
    session.show_message()
    tabs = {"saved": "Saved", "build": "Build", "applications": "Applications"}
    tab = session.tabs("tab", tabs, resets=["edit"])
    with st.container(key=f"tab-{tab}"):
        if tab == "build":
            builder.form()
        elif tab == "applications":
            _show_applications()
        elif name := st.query_params.get("edit"):
            _yaml_editor(name)
        else:
            st.fragment(_show_saved, run_every=_REFRESH_SECONDS)()


def _show_saved() -> None:
    """Draw every saved pipeline, with a warning if no daemon is there to run them."""
    with session.errors_inline():
        pipelines = session.store().pipelines
        statuses, saved = pipelines.statuses(runs=5), {one.key: one for one in pipelines.list()}
        with st.container():
            if not statuses:
                build = markup.link("Build the first", session.url("pipelines", tab="build"))
                markup.notice("info", "There are no pipelines. ", build, " from a SQL query.")
            if any(status.lacks_daemon for status in statuses):
                markup.notice(
                    "warn",
                    "No daemon has looked at these pipelines lately, so none starts by itself. ",
                    "Start one with ",
                    markup.code("odvs up"),
                    ", or choose “Run here”.",
                )
        for status in statuses:
            if status.key in saved:
                with st.container(border=True):
                    _show_pipeline(status, saved[status.key])


def _show_pipeline(status: Status, pipeline: Pipeline) -> None:
    """Draw one pipeline's state, inputs, outputs, latest runs and buttons."""
    definition = pipeline.definition
    markup.heading(status.name, " ", chip(status.state, _TONES.get(status.state, "")))
    when = ["whenever an input changes"] if definition and definition.on_change else []
    if definition and (schedule := definition.schedule):
        when.insert(0, f"on the schedule “{schedule.cron}” ({schedule.timezone})")
    markup.facts(
        ("About", definition.description if definition else None),
        ("Reads", chips(sorted({name for names in pipeline.upstream.values() for name in names}))),
        ("Publishes", chips(status.publishes, "info")),
        ("Runs", " and ".join(when) or "on request"),
        ("Next due", utc_minute(status.next_due)),
        (
            "Waits for" if status.state in _ACTIVE_STATES else "Would wait for",
            chips(status.waiting_for, "warn"),
        ),
        ("Problem", status.problem),
    )
    with st.container():
        if status.runs:
            markup.table(["Run due", "State", "Cause", "Outcome"], map(_run_row, status.runs))
    with session.errors_as_message(builder.LABELS):
        _action_buttons(pipeline)


def _run_row(run: PipelineRun) -> list[markup.Content]:
    """Return a run's row of the table of runs."""
    outcome: list[markup.Content] = [run.error]
    for output in run.outputs:
        outcome += [
            session.dataset_link(output.dataset, output.dataset, version=str(output.snapshot_id)),
            f": {markup.count(output.rows, 'row')}, {output.status}\n",
        ]
    if (dagster := session.store().settings.dagster_url) and run.dagster_run_id:
        outcome.append(markup.link("Log", f"{dagster.rstrip('/')}/runs/{run.dagster_run_id}"))
    return [
        utc_minute(run.due_at),
        chip(run.state, _TONES.get(run.state, "")),
        run.trigger,
        joined(outcome),
    ]


def _action_buttons(pipeline: Pipeline) -> None:
    """Draw a pipeline's buttons to run, pause, edit and delete it, and do what was clicked."""
    pipelines, key, name = session.store().pipelines, pipeline.key, pipeline.name
    # This goes into the buttons' keys, so a click does nothing to a pipeline that has changed.
    shown = f"{key}:{pipeline.created_at}:{pipeline.revision}"
    row, paused = st.container(horizontal=True), pipeline.paused
    now = row.button(
        "Run now",
        key=f"now:{shown}",
        type="primary",
        help="Dagster starts it once its inputs exist.",
    )
    here = row.button("Run here", key=f"here:{shown}", help="In the explorer, without Dagster.")
    toggled = row.button("Resume" if paused else "Pause", key=f"pause:{shown}:{paused}")
    edited = row.button("Edit", key=f"edit:{key}")
    with row.popover("Delete", key=f"ask:{key}"):
        markup.say("This removes the pipeline and its runs. Its datasets stay.")
        deleted = st.button("Delete the pipeline", key=f"delete:{shown}", type="primary")
    if now:
        pipelines.run(key, queue=True)
        session.rerun_with_success(f"Asked the daemon to run {name}.")
    if here:
        with st.spinner("Running…"):
            run = pipelines.run(key)
        session.rerun_with_success(
            f"Ran {name}.", warnings=[w for out in run.outputs for w in out.warnings]
        )
    if toggled:
        (pipelines.resume if paused else pipelines.pause)(key)
        session.rerun_with_success(f"{'Resumed' if paused else 'Paused'} {name}.")
    if edited:
        st.query_params["edit"] = key
        st.rerun()
    if deleted:
        pipelines.delete(key)
        session.rerun_with_success(f"Deleted {name}.")


def _yaml_editor(name: str) -> None:
    """Draw the YAML editor of a saved pipeline, and save or preview it when asked to."""
    pipelines = session.store().pipelines
    current = pipelines.show(name)
    draft = session.FormDraft(f"pipeline:{current.key}")
    # Saving states the revision that the editor opened with, so that a conflict is noticed.
    original: Pipeline = st.session_state.setdefault(draft.key("seen"), current)
    markup.heading(f"Edit {original.name}")
    definition = original.to_yaml().removeprefix(f"revision: {original.revision}\n")
    text = st.text_area("Definition, as YAML", definition, height="content", **draft.box("yaml"))
    markup.hint("To schedule it, add a line such as ", markup.code('schedule: "0 6 * * *"'), ".")

    def close() -> None:
        draft.discard()
        st.query_params.clear()

    with st.container(horizontal=True):
        saved = st.button("Save", type="primary", key=draft.key("save"))
        previewed = st.button("Preview the result")
        st.button("Cancel", on_click=close)
    with session.errors_as_message(builder.LABELS):
        if previewed:
            builder.preview(read_yaml(text))
        if saved:
            if current.created_at != original.created_at:
                session.refuse_stale_form("Another pipeline of this name has taken its place.")
            try:
                updated = pipelines.update(
                    read_yaml(text), name=original.key, revision=original.revision
                )
            except odvs.ConflictError as error:
                session.refuse_stale_form(error.cause)
            close()
            session.rerun_with_success(
                f"Updated {updated.name}, revision {updated.revision}.", warnings=updated.warnings
            )


def _show_applications() -> None:
    """Draw each application that steps can call, with its parameters."""
    markup.hint("Each step of a pipeline calls one. Engineers add more as Python packages.")
    for info in session.store().pipelines.applications():
        with st.container(border=True):
            markup.heading(info.name, " ", chips(info.engines, "info"))
            if info.error:
                markup.notice("bad", f"{info.package} cannot be used. {info.error}")
                continue
            markup.say(info.description)
            markup.facts(("Package", info.package), ("Inputs", chips(info.inputs)))
            required = info.parameters.get("required", ())
            rows: list[list[markup.Content]] = [
                [
                    markup.code(name),
                    type_of(schema),
                    "required" if name in required else str(schema.get("default", "")),
                    schema.get("description"),
                ]
                for name, schema in info.parameters.get("properties", {}).items()
            ]
            if rows:
                markup.table(["Parameter", "Type", "Default", "Meaning"], rows)
