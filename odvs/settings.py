"""The store's settings, read from the environment or the working folder's `.env`, and checked."""

import io
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from dotenv.parser import parse_stream
from pydantic import AliasChoices, ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from odvs.errors import InputError

DEFAULT_CATALOG = "odvs"
_CGROUP_MEMORY_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_MEMORY = 8 << 30
_BUCKET = re.compile(r"(?!.*\.\.)(?![\d.]+$)[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_PREFIX_PART = re.compile(r"(?!\.+$)[\w.=-]+")
_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://")
_JVM_SIZE = r"^[1-9]\d*[mMgGtT]$"
_HTTP = ("http://", "https://")
_ChecksumRule = Literal["when_supported", "when_required"]
# These are the passwords that servers ship with, or that their examples use.
_DEFAULT_SECRETS = frozenset(
    {"admin", "changeme", "minio", "minio123", "minioadmin", "odvs", "password", "postgres"}
)


def _half_of_memory() -> ByteSize:
    """Return the default memory limit, which is half of the machine's or the container's memory."""
    try:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):
        memory = _ASSUMED_MEMORY
    for path in map(Path, _CGROUP_MEMORY_FILES):
        if path.is_file() and (limit := path.read_text().strip()).isdigit():
            memory = min(memory, int(limit))
    return ByteSize(memory // 2)


def check_catalog_uri(uri: str) -> None:
    """Raise ValueError unless the URI names a REST, PostgreSQL or SQLite Iceberg catalog."""
    if uri.startswith(_HTTP):
        _check_url(uri)
    else:
        _check_database_uri(uri, "the URL of a REST catalog")


class Settings(BaseSettings):
    """The settings of a store, such as where its home, Iceberg catalog and warehouse are.

    Each field is read from the variable `ODVS_<FIELD>`, unless it names another.
    docs/reference/settings.md describes them all.
    """

    model_config = SettingsConfigDict(
        env_prefix="ODVS_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
        validate_by_name=True,
    )

    home: Path = Path("~/.odvs")
    # The default is None rather than `odvs`, because only a name that the user has set is looked up
    # in pyiceberg's configuration.
    catalog_name: str | None = Field(default=None, pattern=r"^\S(.*\S)?$", max_length=255)
    catalog_uri: str | None = Field(default=None, repr=False)
    catalog_warehouse: str | None = None
    catalog_token: SecretStr | None = None
    catalog_credential: SecretStr | None = None
    catalog_oauth_uri: str | None = None
    catalog_scope: str | None = None
    iceberg_db: str = Field(default="odvs", pattern=r"^[\w-]+(\.[\w-]+)*$")
    s3_bucket: str | None = None
    s3_endpoint_url: str | None = Field(default=None, validation_alias="S3_ENDPOINT_URL")
    aws_access_key_id: str | None = Field(default=None, validation_alias="AWS_ACCESS_KEY_ID")
    aws_secret_access_key: SecretStr | None = Field(
        default=None, validation_alias="AWS_SECRET_ACCESS_KEY"
    )
    aws_session_token: SecretStr | None = Field(default=None, validation_alias="AWS_SESSION_TOKEN")
    aws_profile: str | None = Field(default=None, validation_alias="AWS_PROFILE")
    aws_default_region: str | None = Field(
        default=None, validation_alias=AliasChoices("AWS_REGION", "AWS_DEFAULT_REGION")
    )
    aws_request_checksum_calculation: _ChecksumRule | None = Field(
        default=None, validation_alias="AWS_REQUEST_CHECKSUM_CALCULATION"
    )
    aws_response_checksum_validation: _ChecksumRule | None = Field(
        default=None, validation_alias="AWS_RESPONSE_CHECKSUM_VALIDATION"
    )
    registry_path: Path | None = None
    registry_uri: str | None = Field(default=None, repr=False)
    datasets: Path = Path("datasets")
    memory_limit: ByteSize = Field(default_factory=_half_of_memory, ge=1 << 20)
    env: Literal["development", "production"] = "development"
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    structured_logs: bool = False
    api_token: SecretStr | None = None
    api_body_limit: ByteSize = Field(default=ByteSize(32 << 20), ge=1 << 10)
    allowed_sources: str | None = None
    dagster_url: str | None = None
    marquez_url: str | None = Field(default=None, validation_alias="MARQUEZ_URL")
    spark_master: str = Field(default="local[*]", validation_alias="SPARK_MASTER")
    spark_driver_memory: str = Field(
        default="4g", pattern=_JVM_SIZE, validation_alias="SPARK_DRIVER_MEMORY"
    )
    spark_executor_memory: str = Field(
        default="4g", pattern=_JVM_SIZE, validation_alias="SPARK_EXECUTOR_MEMORY"
    )
    spark_jars: Path | None = None
    spark_repository: str | None = None
    spark_conf: Annotated[dict[str, str], NoDecode] = Field(default={}, repr=False)

    @field_validator("home", "registry_path", "datasets", "spark_jars")
    @classmethod
    def _make_absolute(cls, path: Path | None) -> Path | None:
        if path and re.search(r"[\x00-\x1f]", str(path)):
            raise ValueError("it holds a control character. Put a Windows path in single quotes")
        return path and path.expanduser().resolve()

    @field_validator("catalog_uri", "registry_uri")
    @classmethod
    def _with_absolute_file(cls, uri: str | None) -> str | None:
        """Fix a SQLite file's place now, so that an open store outlasts a change of folder."""
        found = re.fullmatch(r"sqlite:///(?!:memory:)([^?]+)(.*)", uri or "")
        return f"sqlite:///{Path(found[1]).absolute()}{found[2]}" if found else uri

    @field_validator("log_level", mode="before")
    @classmethod
    def _to_upper_case(cls, level: object) -> str:
        return str(level).upper()

    @field_validator(
        "aws_request_checksum_calculation", "aws_response_checksum_validation", mode="before"
    )
    @classmethod
    def _to_lower_case(cls, rule: object) -> object:
        return rule.lower() if isinstance(rule, str) else rule

    @field_validator("spark_conf", mode="before")
    @classmethod
    def _parse_spark_conf(cls, given: object) -> object:
        """Parse `spark.NAME=VALUE` pairs, split and quoted as in a shell, into a mapping."""
        if not isinstance(given, str):
            return given
        pairs = [word.partition("=") for word in shlex.split(given)]
        if not all(name.startswith("spark.") and sign for name, sign, _ in pairs):
            raise ValueError("it must be spark.NAME=VALUE, with spaces between several")
        return {name: value for name, _, value in pairs}

    @field_validator("catalog_uri")
    @classmethod
    def _validate_catalog_uri(cls, uri: str | None) -> str | None:
        if uri:
            check_catalog_uri(uri)
        return uri or None

    @field_validator("registry_uri")
    @classmethod
    def _validate_registry_uri(cls, uri: str | None) -> str | None:
        if uri:
            _check_database_uri(uri)
        return uri or None

    @field_validator("s3_endpoint_url", "catalog_oauth_uri", "spark_repository", "dagster_url")
    @classmethod
    def _validate_url(cls, url: str | None) -> str | None:
        if url:
            _check_url(url)
        return url or None

    @field_validator(
        "aws_access_key_id",
        "aws_secret_access_key",
        "aws_session_token",
        "catalog_token",
        "api_token",
    )
    @classmethod
    def _validate_header_value(cls, value: str | SecretStr | None) -> str | SecretStr | None:
        """Refuse a key or token that cannot be sent in an HTTP header."""
        # An HTTP client would refuse it too, but would quote the secret in its error.
        text = value.get_secret_value() if isinstance(value, SecretStr) else value or ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("it holds a line break or another character that is not plain ASCII")
        return value or None

    @field_validator("s3_bucket")
    @classmethod
    def _validate_bucket(cls, given: str | None) -> str | None:
        """Check a bucket's name and any prefix, and return them as `BUCKET/PREFIX`."""
        if not given:
            return None
        bucket, *prefix = given.removeprefix("s3://").rstrip("/").split("/")
        if not _BUCKET.fullmatch(bucket):
            raise ValueError("a bucket's name is 3 to 63 small letters, digits, dots and hyphens")
        if not all(map(_PREFIX_PART.fullmatch, prefix)):
            raise ValueError("each part of a prefix is made of letters, digits and . _ - =")
        return "/".join([bucket, *prefix])

    @property
    def catalog(self) -> str:
        """The name of the Iceberg catalog."""
        return self.catalog_name or DEFAULT_CATALOG

    @property
    def scope(self) -> str:
        """The name that tells this store from others that share its registry or lineage server.

        It is the Iceberg namespace, or `CATALOG:NAMESPACE` if the catalog's name is not the
        default.
        """
        is_default = self.catalog == DEFAULT_CATALOG
        return self.iceberg_db if is_default else f"{self.catalog}:{self.iceberg_db}"

    @property
    def has_rest_catalog(self) -> bool:
        """Whether `catalog_uri` is the URL of a REST catalog."""
        return (self.catalog_uri or "").startswith(_HTTP)

    def make_home(self) -> None:
        """Create the home folder if it is missing, for its owner alone. Call this before writing.

        What lies inside follows the umask, so the home's own mode alone decides who shares it.
        """
        # Reading needs no home, and whoever writes reports the failure in its own words.
        with suppress(OSError):
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)


class ReceivedSettings(Settings):
    """The settings of an unpickled store: the sender's places, with this process's secrets."""

    # The one S3 server to which this process's keys may go. None leaves that to the catalog.
    s3_keys_for: str | None = Field(repr=False)
    # Whether the sender found the Iceberg catalog in pyiceberg's configuration.
    in_pyiceberg: bool


def load_settings(**overrides: Any) -> Settings:
    """Read the settings from `.env`, the environment and `overrides`, of which the later win.

    An override of None counts as not given. An unknown or invalid setting raises InputError, and so
    does a well-known default password when `ODVS_ENV` is `production`.
    """
    if unknown := sorted(overrides.keys() - Settings.model_fields.keys()):
        raise InputError(
            f"There is no setting called {unknown[0]}.",
            f"The settings are {', '.join(Settings.model_fields)}.",
        )
    given = {name: value for name, value in overrides.items() if value is not None}
    if "aws_access_key_id" in given:
        # A token in the environment belongs to the keys in the environment.
        given.setdefault("aws_session_token", None)
    try:
        _check_env_file(Path(".env"))
        settings = Settings(**{_keyword_of(name): value for name, value in given.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{env_variables_of(str(problem['loc'][0]))[0]} is not valid: "
            f"{problem['msg'].removeprefix('Value error, ')}.",
            "Correct it in the environment or in .env.",
        ) from error
    except UnicodeError as error:
        raise InputError(".env is not UTF-8 text.", "Save it as UTF-8.") from error
    if settings.env == "production":
        _refuse_default_secrets(settings)
    return settings


def _keyword_of(field: str) -> str:
    """Return the keyword of `Settings` with which a field's value outranks the environment.

    An older pydantic-settings lets a field's own variable win over a keyword of the field's name.
    """
    return env_variables_of(field)[0] if Settings.model_fields[field].validation_alias else field


def _check_env_file(path: Path) -> None:
    """Refuse a `.env` file that is not UTF-8, or that sets one of the settings in a broken line.

    The dotenv parser would skip such a line, and so leave the setting at its default.
    """
    text = path.read_text("utf-8-sig") if path.is_file() else ""
    if "\0" in text:
        raise UnicodeError
    names = (name for field in Settings.model_fields for name in env_variables_of(field))
    ours = rf"\b({'|'.join(names)})\b"
    for statement in parse_stream(io.StringIO(text)):
        uncommented = re.sub(r"#.*", "", statement.original.string)
        if statement.error and (found := re.search(ours, uncommented)):
            raise InputError(
                f"The line of .env that sets {found[0]} cannot be read.",
                f"Write it as {found[0]}=VALUE, and close any quote.",
            )


def env_variables_of(field: str) -> list[str]:
    """List the environment variables that set a field of `Settings`, in order of precedence."""
    known = Settings.model_fields.get(field)
    if known is None:
        # A validation error names the variable itself where a field has one of its own.
        return [field.upper()]
    if isinstance(known.validation_alias, AliasChoices):
        return list(map(str, known.validation_alias.choices))
    return [str(known.validation_alias or f"ODVS_{field.upper()}")]


def _refuse_default_secrets(settings: Settings) -> None:
    """Raise InputError if a secret, or the password in a database URI, is a well-known default."""
    for field, value in settings:
        secrets = []
        if isinstance(value, SecretStr):
            # A REST catalog's credential is ID:SECRET.
            secrets = [value.get_secret_value().split(":", 1)[-1]]
        elif field.endswith("_uri") and _POSTGRES.match(value or ""):
            parts = urlsplit(value)
            secrets = [unquote(parts.password or ""), *parse_qs(parts.query).get("password", [])]
        if _DEFAULT_SECRETS.intersection(map(str.lower, secrets)):
            raise InputError(
                f"{env_variables_of(field)[0]} holds a default password, which ODVS_ENV=production "
                "refuses.",
                "Give the server a password of your own, and set that.",
            )


def _split_uri(uri: str) -> SplitResult:
    """Split a URI into its parts, or raise ValueError if its host or port is unclear.

    A client could take part of an unescaped password for the host, and show it in a message.
    """
    try:
        parts = urlsplit(uri)
        is_valid = parts.port != 0 and uri.count("@") == parts.netloc.count("@") <= 1
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError(
            "its host or port cannot be read. In a password, write @ / ? # as %40 %2F %3F %23"
        )
    return parts


def _check_url(url: str) -> None:
    """Raise ValueError unless this is an HTTP or HTTPS URL with a host and no login."""
    if not url.startswith(_HTTP) or not _split_uri(url).hostname:
        raise ValueError("it must be http://HOST or https://HOST")
    if "@" in url:
        raise ValueError("it cannot hold a user or password, which have settings of their own")


def _check_database_uri(uri: str, *other_forms: str) -> None:
    """Raise ValueError unless this is the URI of a PostgreSQL database or a SQLite file.

    The message also offers `other_forms`, which the caller accepts.
    """
    if _POSTGRES.match(uri):
        _split_uri(uri)
    elif not re.match(r"sqlite:///(?!:memory:|\?).", uri):
        forms = ["postgresql://USER:PASSWORD@HOST/DATABASE", "sqlite:///FILE", *other_forms]
        raise ValueError(f"it must be {' or '.join(forms)}")
