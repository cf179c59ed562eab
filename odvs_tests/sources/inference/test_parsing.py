import re
from itertools import product

import pyarrow as pa
import pytest

from odvs.sources.inference.parsing import parse

SHORT_TEXTS = ["".join(text) for n in range(5) for text in product("-./07", repeat=n)]


@pytest.mark.parametrize(
    ("kind", "pattern", "convert"),
    [
        (pa.int64(), r"0|-?[1-9]\d*", int),
        (pa.float64(), r"-?((0|[1-9]\d*)(\.\d+)?|\.\d+)", float),
    ],
)
@pytest.mark.parametrize(("before", "after"), [([], []), (["10", None], [None, "0"])])
def test_digits_and_signs_are_a_number_only_in_its_plain_spelling(
    kind, pattern, convert, before, after
):
    for text in SHORT_TEXTS:
        cells = [*before, text, *after]

        found = parse(pa.array(["007", *cells, "1."])[1:-1], kind)

        if re.fullmatch(pattern, text):
            assert found.to_pylist() == [cell and convert(cell) for cell in cells], text
        else:
            assert found is None, text
