import pytest

from odvs import steps
from odvs.orchestration import PanderaSchema, PythonTransform, UserCode


@pytest.fixture
def load(store):
    """Ingest a source into a dataset, with a transform and a pandera schema."""

    def load(source, function=None, schema=None, dataset="d", **options):
        code = UserCode(
            function and PythonTransform(function),
            None if schema is None else PanderaSchema(schema),
        )
        job = code.attach(store.dataset(dataset).job(source, skip_benchmark=True, **options))
        batch = steps.ingest(job)
        for step in (steps.transform, steps.dedup, steps.validate):
            batch = step(job, batch)
        return steps.commit(job, batch)

    return load
