"""Reading Arrow IPC files and streams, which Feather files are too, and ORC files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from odvs.columnar.workspace import Workspace
from odvs.sources.arrow.pandas_index import with_pandas_index
from odvs.sources.arrow.read import reading_as, stage
from odvs.sources.formats import ARROW_FILE, ARROW_STREAM
from odvs.sources.manifest import SourceRows
from odvs.sources.options import ReadOptions

_END_OF_STREAM = ARROW_STREAM + bytes(4)


def read_arrow(path: Path, options: ReadOptions, workspace: Workspace) -> SourceRows:
    """Read an Arrow IPC file or stream, or a Feather file, with its own types."""
    with reading_as(path, "Arrow"), path.open("rb") as file:
        has_footer = file.read(len(ARROW_FILE)) == ARROW_FILE
        file.seek(0)
        batches: Iterator[pa.RecordBatch]
        if has_footer:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = pa.ipc.open_stream(file)
            batches = _whole_stream(reader, file)
        read = stage(reader.schema, map(_validated, batches), path.name, workspace)
        return with_pandas_index(read, reader.schema, path.name)


def read_orc(path: Path, options: ReadOptions, workspace: Workspace) -> SourceRows:
    """Read an ORC file with its own types, one stripe at a time."""
    from pyarrow import orc

    with reading_as(path, "ORC"), path.open("rb") as file:
        reader = orc.ORCFile(file)
        stripes = map(reader.read_stripe, range(reader.nstripes))
        read = stage(reader.schema, stripes, path.name, workspace)
        return with_pandas_index(read, reader.schema, path.name)


def _whole_stream(batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """Yield an Arrow stream's batches, then check that the file ends with the stream's end marker.

    Arrow stops silently where a stream is cut between batches, or where another one follows.
    """
    yield from batches
    file.seek(file.tell() - len(_END_OF_STREAM))
    if file.read(len(_END_OF_STREAM) + 1) != _END_OF_STREAM:
        raise pa.ArrowInvalid("the stream is cut short, or more follows its end.")


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch after a full check of its buffers.

    They are the file's own bytes, so a damaged offset could point anywhere in memory.
    """
    batch.validate(full=True)
    return batch
