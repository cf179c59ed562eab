"""The row hash that exports and fingerprints use, as docs/reference/storage.md defines it."""

import pyarrow as pa

from odvs.columnar.exact import concatenated, encode
from odvs.columnar.sql import evaluate


def row_hashes(block: pa.RecordBatch) -> pa.Array:
    """Compute the SHA-256, in hex, of each row's encoded values."""
    return evaluate("sha256(c0)", concatenated([encode(column) for column in block.columns]))
