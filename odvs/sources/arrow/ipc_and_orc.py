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
    with reading_as(path, "Arrow"), path.open("rb") as file:
        has_footer = file.read(len(ARROW_FILE)) == ARROW_FILE
        file.seek(0)
        batches: Iterator[pa.RecordBatch]
        if has_footer:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = pa.ipc.open_stream(file)
            batches = _to_the_end(reader, file)
        read = stage(reader.schema, map(_checked, batches), path.name, workspace)
        return with_pandas_index(read, reader.schema, path.name)


def read_orc(path: Path, options: ReadOptions, workspace: Workspace) -> SourceRows:
    from pyarrow import orc

    with reading_as(path, "ORC"), path.open("rb") as file:
        reader = orc.ORCFile(file)
        stripes = map(reader.read_stripe, range(reader.nstripes))
        read = stage(reader.schema, stripes, path.name, workspace)
        return with_pandas_index(read, reader.schema, path.name)


def _to_the_end(batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """Arrow stops without a word where a stream is cut between batches, or another one follows."""
    yield from batches
    file.seek(file.tell() - len(_END_OF_STREAM))
    if file.read(len(_END_OF_STREAM) + 1) != _END_OF_STREAM:
        raise pa.ArrowInvalid("the stream is cut short, or more follows its end.")


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The buffers are the file's own bytes, so a damaged offset would point anywhere in memory."""
    batch.validate(full=True)
    return batch
