"""The state of a browser session: its store, half-filled forms, messages and URL parameters."""

import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn
from urllib.parse import urlencode

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

import odvs
from odvs import exploring
from odvs.explorer import markup
from odvs.explorer.rewording import reword

_MESSAGE = "message"


def store() -> odvs.Store:
    """Return this browser session's store, which is opened on first use."""
    if "store" not in st.session_state:
        st.session_state["store"] = odvs.open(progress=False)
    found: odvs.Store = st.session_state["store"]
    return found


def temporary_upload(file: UploadedFile) -> AbstractContextManager[exploring.Upload]:
    """Save a file from an upload widget as a source that is deleted when the block ends."""
    return exploring.temporary_upload(store(), file.name, io.BytesIO(file.getvalue()))


class FormDraft:
    """What has been typed into a form, kept across tabs and pages until it is discarded.

    Streamlit's own forms would keep it in the browser, and lose it there.
    """

    def __init__(self, subject: str) -> None:
        self._counter = f"draft:{subject}"

    def key(self, name: str) -> str:
        """Return the session-state key for one of the form's values. It changes with `discard`."""
        return f"{name}-{self._counter}:{st.session_state.get(self._counter, 0)}"

    def box(self, name: str) -> dict[str, Any]:
        """Return the keyword arguments that make a widget keep its value in this draft."""
        return {"key": self.key(name), "persist_state": "session"}

    def get(self, name: str, default: Any) -> Any:
        """Return what one of the form's widgets holds, or `default` if it has not been drawn."""
        return st.session_state.get(self.key(name), default)

    def discard(self) -> None:
        """Empty the form, by giving all its widgets new keys."""
        st.session_state[self._counter] = st.session_state.get(self._counter, 0) + 1


@contextmanager
def errors_inline(labels: Mapping[str, str] | None = None) -> Iterator[None]:
    """Catch an error of the block, and draw it at that place on the page.

    The flags that it names are replaced with the form's `labels`.
    """
    try:
        yield
    except Exception as error:
        markup.notice("bad", _error_text(error, labels))


@contextmanager
def errors_as_message(labels: Mapping[str, str] | None = None) -> Iterator[None]:
    """Catch an error in the handling of a click, and redraw the page with it as the message."""
    try:
        yield
    except Exception as error:
        rerun_with_message("bad", _error_text(error, labels))


def _error_text(error: Exception, labels: Mapping[str, str] | None) -> str:
    """Return the text to show for an error. An unexpected one is logged, and not shown."""
    if isinstance(error, odvs.OdvsError):
        return f"Error: {reword(str(error), labels or {})}"
    logging.getLogger("odvs").error("A page of the explorer failed.", exc_info=error)
    return "Error: This page failed.\nThe explorer's log has the cause."


def rerun_with_message(
    tone: markup.Tone, *parts: markup.Content, warnings: Sequence[str] = ()
) -> NoReturn:
    """Redraw the page with this message at its top, which stays until the next input."""
    st.session_state[_MESSAGE] = tone, parts, warnings
    st.rerun()


def rerun_with_success(*parts: markup.Content, warnings: Sequence[str] = ()) -> NoReturn:
    """Redraw the page with a message of success."""
    rerun_with_message("good", *parts, warnings=warnings)


def refuse_stale_form(cause: str) -> NoReturn:
    """Redraw the page with the error that somebody else's edit came first."""
    remedy = "Nothing was saved, and your text is still here. Copy it, cancel, and edit again."
    rerun_with_message("bad", f"Error: {cause}\n{remedy}")


def show_message() -> None:
    """Draw the message that the last click left. The style sheet keeps it in view."""
    # The container is always drawn, so that the widgets below keep their places.
    with st.container(key="answer"):
        if _MESSAGE in st.session_state:
            tone, parts, warnings = st.session_state.pop(_MESSAGE)
            markup.notice(tone, *parts)
            markup.warn(warnings)
            st.button("Close", type="tertiary", key="close-answer")


def url(page: str, **parameters: str | None) -> str:
    """Return the URL of a page of the explorer. Parameters that are None are left out."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"/{page}?{query}" if query else f"/{page}"


def dataset_link(text: str, dataset: str, **parameters: str | None) -> markup.Html:
    """Return a link to a dataset's page, with parameters such as the version and the tab."""
    return markup.link(text, url("dataset", name=dataset, **parameters))


def url_widget(
    widget: Callable[..., Any],
    label: str,
    parameter: str,
    default: Any,
    *,
    read: Callable[[str], Any] = str,
    resets: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Draw a widget whose value is kept in a URL parameter, and return the value.

    `read` parses the parameter's text. A change removes the parameters in `resets`.
    """
    key, given = f"url:{parameter}", st.query_params.get_all(parameter)
    value = given if isinstance(default, list) else read(given[-1]) if given else default

    def changed() -> None:
        for name in (parameter, *resets):
            st.query_params.pop(name, None)
        if (chosen := st.session_state[key]) not in (None, "", []):
            st.query_params[parameter] = chosen

    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    widget(label, key=key, on_change=changed, **options)
    return value


def tabs(parameter: str, labels: dict[str, str], resets: Sequence[str] = ()) -> str:
    """Draw a tab bar whose choice is kept in the URL, and return the chosen key.

    Unlike `st.tabs`, this lets the caller draw that tab alone.
    """
    first = next(iter(labels))
    chosen: str = url_widget(
        st.segmented_control,
        "Show",
        parameter,
        first,
        read=lambda given: given if given in labels else first,
        resets=resets,
        options=list(labels),
        format_func=labels.get,
        required=True,
        label_visibility="collapsed",
    )
    return chosen


def pager(total: int, size: int, noun: str, parameter: str = "page") -> int:
    """Draw a page selector whose choice is kept in the URL, and return that page's offset.

    Nothing is drawn if all fits on one page.
    """
    last = max(1, -(-total // size))

    def within(given: str) -> int:
        return min(max(int(given), 1), last) if given.isdecimal() and len(given) < 19 else 1

    if last == 1:
        return 0
    with st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        label = st.container(width="content")
        page: int = url_widget(
            st.number_input,
            "Page",
            parameter,
            1,
            read=within,
            min_value=1,
            max_value=last,
            width=150,
            label_visibility="collapsed",
        )
        offset = (page - 1) * size
        shown = f"{offset + 1:,} to {min(offset + size, total):,} of {markup.count(total, noun)}"
        with label:
            markup.hint(f"{shown} · page {page:,} of {last:,}")
    return offset
