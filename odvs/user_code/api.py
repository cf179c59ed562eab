"""Giving an ingest job the user's transform and pandera schema."""

from dataclasses import dataclass

from odvs.errors import InputError
from odvs.ingest.job import Job
from odvs.user_code.schema import PanderaSchema
from odvs.user_code.transform import PythonTransform


@dataclass(frozen=True)
class UserCode:
    """The Python transform and the pandera schema of one dataset. It may have neither."""

    transform: PythonTransform | None = None
    schema: PanderaSchema | None = None

    @property
    def digests(self) -> list[str]:
        """Hashes that change when the code is edited, or the modules that hold it."""
        return [part.module_digest for part in (self.transform, self.schema) if part]

    def attach(self, job: Job) -> Job:
        """Make the job's steps run this code, and return the job."""
        if job.engine == "spark" and (self.transform or self.schema):
            raise InputError(
                "A Python transform or a pandera schema takes all rows as one frame, so it "
                "cannot run on Spark.",
                "Use the local engine.",
            )
        job.python_transform, job.pandera_schema = self.transform, self.schema
        return job
