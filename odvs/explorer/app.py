"""The explorer's list of pages, and the frame around each: navigation, logo and style sheet."""

from collections.abc import Callable

import streamlit as st

from odvs.explorer import session, style
from odvs.explorer.guard import SIGN_IN_AGAIN
from odvs.explorer.views import benchmark, catalog, dataset, pipelines, settings, upload

PAGES: dict[str, tuple[str, Callable[[], None]]] = {
    "catalog": ("Catalog", catalog.page),
    "dataset": ("Dataset", dataset.page),
    "run": ("Run pipeline", upload.page),
    "benchmark": ("Compression benchmark", benchmark.page),
    "pipelines": ("Pipelines", pipelines.page),
    "settings": ("Settings", settings.page),
}


def main() -> None:
    """Draw the frame and the page that the URL names. Streamlit calls this after every input."""
    pages = [
        st.Page(draw, title=title, url_path=path, default=path == "catalog")
        for path, (title, draw) in PAGES.items()
    ]
    page = st.navigation(pages, position="top")
    st.set_page_config(f"{page.title} · ODVS", style.ICON, layout="wide")
    st.logo(style.LOGO, size="large")
    st.html(f"<style>{style.SHEET}</style>")
    with session.errors_inline():
        if session.store().settings.api_token is not None:
            st.html(f"<script>{SIGN_IN_AGAIN}</script>", unsafe_allow_javascript=True)
        page.run()
