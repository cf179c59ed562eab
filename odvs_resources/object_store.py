"""MinIO or S3, as a Dagster resource."""

from typing import Any

from botocore.exceptions import BotoCoreError
from botocore.session import Session
from dagster_aws.s3 import S3Resource
from pydantic import Field

import odvs

_FIXED = {"use_unsigned_session": False, "use_ssl": True, "verify": None}


class ObjectStore(S3Resource):
    """S3 or MinIO, for `s3://` sources and the warehouse.

    A field left out comes from the environment.
    """

    bucket: str | None = Field(
        default=None, description="The warehouse's bucket (ODVS_S3_BUCKET). Without one, a folder."
    )

    def get_object_to_set_on_execution_context(self) -> Any:
        """Give ops this resource itself, and not an S3 client."""
        # The parent would make a client for every run, and search for keys that it may not need.
        return self

    def settings(self) -> dict[str, Any]:
        """Return the configuration as keywords of `odvs.open`."""
        if changed := [name for name, usual in _FIXED.items() if getattr(self, name) != usual]:
            raise odvs.InputError(
                f"ODVS cannot honour {changed[0]} of the object store.",
                "Leave it out. An http:// endpoint_url turns TLS off.",
            )
        keys = self.aws_access_key_id, self.aws_secret_access_key, self.aws_session_token
        profile: dict[str, str] = {}
        if self.profile_name and not self.aws_access_key_id:
            keys, profile = _profile(self.profile_name)
        names = "aws_access_key_id", "aws_secret_access_key", "aws_session_token"
        return dict(zip(names, keys, strict=True)) | {
            "s3_bucket": self.bucket,
            "s3_endpoint_url": self.endpoint_url,
            "aws_default_region": self.region_name or profile.get("region"),
            "aws_request_checksum_calculation": profile.get("request_checksum_calculation"),
            "aws_response_checksum_validation": profile.get("response_checksum_validation"),
        }


def _profile(name: str) -> tuple[tuple[str, str, str | None], dict[str, str]]:
    """Read a profile's keys and options. Named here, it outranks the environment."""
    try:
        session = Session(profile=name)
        if (credentials := session.get_credentials()) is None:
            raise odvs.InputError(f'The AWS profile "{name}" has no keys.')
        keys = credentials.get_frozen_credentials()
    except BotoCoreError as error:
        raise odvs.InputError(f'The AWS profile "{name}" cannot be used: {error}') from error
    return (keys.access_key, keys.secret_key, keys.token), session.get_scoped_config()
