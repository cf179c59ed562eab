"""The Settings page: each setting's value, and whether the services that they name answer."""

import streamlit as st

from odvs import exploring
from odvs.explorer import markup, session
from odvs.explorer.markup import Tone, chip, code, muted

_STATES: dict[str, Tone] = {"up": "good", "down": "bad"}


def page() -> None:
    """Draw the Settings page."""
    markup.title(
        "Settings",
        "They come from the environment, or from .env in the folder where the explorer was "
        "started. Restart it after a change.",
    )
    store, services = session.store(), st.container()
    markup.heading("Values")
    rows = (
        [
            code(setting.variable),
            muted("unset") if setting.value is None else _value_cell(setting),
            chip(setting.origin, "" if setting.origin == "default" else "info"),
        ]
        for setting in exploring.settings_of(store)
    )
    markup.table(["Variable", "Value", "Origin"], rows, css="whole")
    # This section is filled in last, since checking a server that is down takes seconds.
    with services:
        markup.heading("Services")
        with st.spinner("Asking the services…"):
            checked = exploring.check_services(store)
        markup.table(
            ["Service", "State", "Address", "Detail"],
            (
                [s.name, chip(s.state, _STATES.get(s.state, "")), code(s.address or ""), s.detail]
                for s in checked
            ),
        )
        st.button("Ask again", icon=":material/refresh:")


def _value_cell(setting: exploring.SettingValue) -> markup.Html:
    return markup.joined([code(f"{setting.value} "), chip("masked") if setting.masked else None])
