"""The one AWS session behind the warehouse, sources, remotes and Spark."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from odvs.errors import InputError
from odvs.settings import Settings

_DEFAULTS = {
    "region": "us-east-1",
    "request_checksum_calculation": "when_supported",
    "response_checksum_validation": "when_supported",
}
_CHECKSUM_RULES = ("when_supported", "when_required")
# The options' names among a table's properties. Iceberg has one for the region alone.
_PROPERTIES = (
    "odvs.aws-profile",
    "client.region",
    "odvs.request-checksum-calculation",
    "odvs.response-checksum-validation",
)


class AwsOptions(NamedTuple):
    """AWS's own settings, under botocore's names. What is None is left to the profile."""

    profile: str | None
    region: str | None
    request_checksum_calculation: str | None
    response_checksum_validation: str | None

    @classmethod
    def of(cls, settings: Settings) -> "AwsOptions":
        """Take the AWS options from a store's settings."""
        # The environment's profile is left out: boto3 finds it by itself, and Spark's other
        # machines may not have it.
        inherited = settings.aws_profile == os.environ.get("AWS_PROFILE")
        return cls(
            None if inherited else settings.aws_profile,
            settings.aws_default_region,
            settings.aws_request_checksum_calculation,
            settings.aws_response_checksum_validation,
        )

    @classmethod
    def from_properties(cls, properties: Mapping[str, str]) -> "AwsOptions":
        """Read the AWS options from an Iceberg table's or catalog's properties."""
        options = cls(*map(properties.get, _PROPERTIES))
        # A REST catalog may say where a table's bucket is.
        return options._replace(region=properties.get("s3.region") or options.region)

    def to_properties(self) -> dict[str, str]:
        """Return the options that are set, as Iceberg properties."""
        return {name: value for name, value in zip(_PROPERTIES, self, strict=True) if value}

    def resolved(self) -> "AwsOptions":
        """Fill in the unset options from the profile, or else AWS's defaults.

        This imports botocore.
        """
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

        try:
            read = Session(profile=self.profile).get_config_variable
            found = {name: getattr(self, name) or read(name) or v for name, v in _DEFAULTS.items()}
        except BotoCoreError as error:
            raise InputError(
                f"The AWS profile cannot be used: {error}.", "Check AWS_PROFILE and ~/.aws/config."
            ) from None
        for name in found.keys() - {"region"}:
            found[name] = found[name].lower()
            if found[name] not in _CHECKSUM_RULES:
                raise InputError(
                    f"{name} in the AWS profile is not valid.",
                    f"Set it to {' or '.join(_CHECKSUM_RULES)}.",
                )
        return AwsOptions(self.profile, **found)

    def session(self) -> Any:
        """Make a boto3 session whose clients obey these options."""
        import boto3
        from botocore.session import Session

        core, options = Session(profile=self.profile), self.resolved()
        for name in _DEFAULTS:
            core.set_config_variable(name, getattr(options, name))
        return boto3.Session(botocore_session=core)
