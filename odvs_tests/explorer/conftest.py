import html
import re
import sys

import pyarrow.parquet as pq
import pytest
from streamlit.testing.v1 import AppTest


def one_page(name):
    from odvs.explorer import app, session

    with session.errors_inline():
        app.PAGES[name][1]()


class Visit:
    """One page in Streamlit's own test runner, at an address with these parameters."""

    def __init__(self, page, /, **parameters):
        self.app = AppTest.from_function(one_page, args=[page], default_timeout=120)
        self.app.query_params.update(parameters)
        self.run()

    def run(self):
        self.app.run()
        assert not self.app.exception
        assert "This page failed" not in self.text
        return self

    @property
    def html(self):
        return "\n".join(element.proto.body for element in self.app.get("html"))

    @property
    def text(self):
        return html.unescape(re.sub(r"(<[^>]*>)+", " ", self.html))

    @property
    def error(self):
        return html.unescape("".join(re.findall(r'role="alert">(.*?)</div>', self.html)))

    def box(self, kind, label):
        [found] = [widget for widget in getattr(self.app, kind) if widget.label == label]
        return found

    def fill(self, kind, label, value):
        self.box(kind, label).set_value(value)
        return self

    def upload(self, name, text):
        self.app.file_uploader[0].set_value((name, text.encode(), "text/csv"))
        return self.run()

    def go(self, tab):
        self.app.button_group(key="url:tab").set_value(tab)
        return self.run()

    def click(self, label):
        self.box("button", label).click()
        return self.run()


@pytest.fixture
def visit(monkeypatch):
    # Streamlit leaves its script there, which the processes of a later test would run.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    return Visit


@pytest.fixture
def decoded(monkeypatch):
    """Each row group that Arrow decodes, whole or in part: its file's rows, its place, columns."""
    seen, whole, in_part = [], pq.ParquetFile.read_row_group, pq.ParquetFile.iter_batches

    def read_row_group(self, group, names, **options):
        seen.append((self.metadata.num_rows, group, names))
        return whole(self, group, names, **options)

    def iter_batches(self, size, groups, names, **options):
        seen.extend((self.metadata.num_rows, group, names) for group in groups)
        return in_part(self, size, groups, names, **options)

    monkeypatch.setattr(pq.ParquetFile, "read_row_group", read_row_group)
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", iter_batches)
    return seen
