"""Whether events have anywhere to go, found out without importing openlineage-python."""

import os

from pydantic_settings import BaseSettings, SettingsConfigDict

_FILES = ("openlineage.yml", "~/.openlineage/openlineage.yml")
_VARIABLES = ("OPENLINEAGE_CONFIG", "OPENLINEAGE__TRANSPORT", "OPENLINEAGE__TRANSPORT__TYPE")


class _Urls(BaseSettings):
    """The back end's URL, from the environment or `.env`.

    It is apart from a store's settings, because a Dagster run reports also when its store cannot be
    opened.
    """

    model_config = SettingsConfigDict(
        env_file=".env", env_file_encoding="utf-8-sig", env_ignore_empty=True, extra="ignore"
    )

    openlineage_url: str | None = None
    marquez_url: str | None = None


def backend_url() -> str | None:
    """Return OPENLINEAGE_URL, or else MARQUEZ_URL, from the environment or `.env`."""
    try:
        urls = _Urls()
    except (OSError, UnicodeDecodeError):
        # Opening a store reports the unreadable `.env`.
        urls = _Urls(_env_file=None)
    return urls.openlineage_url or urls.marquez_url


def is_configured() -> bool:
    """Tell whether a lineage back end is configured, and not disabled."""
    if os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true":
        return False
    return (
        any(value and name.upper() in _VARIABLES for name, value in os.environ.items())
        # Unlike pathlib's, these two never raise.
        or any(os.path.isfile(os.path.expanduser(path)) for path in _FILES)  # noqa: PTH111, PTH113
        or backend_url() is not None
    )


def job_namespace() -> str:
    """Return the OpenLineage namespace of ODVS's jobs: OPENLINEAGE_NAMESPACE, or else "odvs"."""
    return os.environ.get("OPENLINEAGE_NAMESPACE") or "odvs"
