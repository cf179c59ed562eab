"""The form inputs for the ingest options, which are generated from odvs/ingest_options.py."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from odvs.explorer import markup, session
from odvs.explorer.rewording import unquoted
from odvs.ingest_options import OPTIONS, READ_OPTIONS, Option
from odvs.option_text import split_list

_YES_OR_NO = {"As before": None, "Yes": True, "No": False}
_PER_ROW = 4


@cache
def labels() -> dict[str, str]:
    """Map each ingest flag and keyword to the label of its input, for `reword`."""
    by_name = dict.fromkeys(["dataset", "--dataset-name"], "Dataset")
    for option in OPTIONS.values():
        by_name |= dict.fromkeys([option.name, option.flag], option.label)
        if option.opposite:
            by_name[option.opposite] = f"{option.label}: No"
    return by_name


class OptionInputs:
    """The inputs of ingest options. Each method draws some and returns their values.

    An empty input gives None. What is typed is kept for the `subject` alone, such as one file.
    """

    def __init__(self, subject: str) -> None:
        self.draft = session.FormDraft(subject)

    def box(self, place: DeltaGenerator, name: str) -> Any:
        """Draw the input that suits an option's type, and return its value."""
        option = OPTIONS[name]
        common: dict[str, Any] = {"label": option.label, "help": _tooltip(option)}
        common |= self.draft.box(name)
        if _is_checkbox(option):
            return place.checkbox(**common)
        common["placeholder"] = option.placeholder
        if option.kind is bool:
            return _YES_OR_NO[place.selectbox(options=list(_YES_OR_NO), **common)]
        # Error messages suggest values for the read options, so any text must be typable there.
        if name not in READ_OPTIONS:
            if option.choices:
                return place.selectbox(options=option.choices, index=None, **common)
            if option.kind is list:
                return self._list_input(place, option, common)
        return place.text_input(**common) or None

    def _list_input(
        self, place: DeltaGenerator, option: Option, common: dict[str, Any]
    ) -> list[str] | None:
        """Draw an input of several items. Typed text is split at commas, as at the command line."""
        offered: Sequence[str] = self.draft.get("columns", []) if option.names_columns else []
        shown = list(dict.fromkeys([*offered, *self.draft.get(option.name, [])]))
        chosen = place.multiselect(options=shown, accept_new_options=True, **common)
        lists = ([item] if item in offered else split_list(item) or [] for item in chosen)
        return [item for items in lists for item in items] if chosen else None

    def grid(self, names: Collection[str]) -> dict[str, Any]:
        """Draw the named options' inputs in a grid, and return their values.

        They go row by row, as the Tab key and a narrow screen order them. Checkboxes come last.
        """
        boxes = [name for name in names if not _is_checkbox(OPTIONS[name])]
        cells = [place for _ in range(0, len(boxes), _PER_ROW) for place in st.columns(_PER_ROW)]
        places = dict(zip(boxes, cells, strict=False))
        return {name: self.box(places.get(name) or st.container(), name) for name in names}

    def read_options(self) -> dict[str, Any]:
        """Draw the inputs that say how a file is read, and return their values."""
        with st.expander("How the file is read"):
            markup.hint(
                'A dataset remembers all but the format. To clear one, type "". A space is " ".'
            )
            return self.grid(READ_OPTIONS)


def as_keywords(values: dict[str, Any]) -> dict[str, Any]:
    """Parse the values of option inputs into the library's keyword arguments.

    Call it after all are drawn, so that a mistake in one does not take the others off the page.
    """
    return {name: _parsed(OPTIONS[name], content) for name, content in values.items()}


def _parsed(option: Option, content: Any) -> Any:
    """Parse what was typed into one option's input. Values of other widgets pass through."""
    if not isinstance(content, str):
        return content
    is_single_rule = option.remembered and option.kind in (str, int)
    return unquoted(content) if is_single_rule else option.parse(content)


def _is_checkbox(option: Option) -> bool:
    """Tell whether an option is drawn as a checkbox.

    A remembered switch is not, because it has a third state: as before.
    """
    return option.kind is bool and not option.remembered


def _tooltip(option: Option) -> str:
    """Return an option's help, with the default of a remembered switch added."""
    if option.remembered and isinstance(option.default, bool):
        return f"{option.help} {'Yes' if option.default else 'No'}, for a new dataset."
    return option.help
