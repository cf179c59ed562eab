"""Spark's options, from ODVS's settings."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import quote, urlencode

from odvs.errors import InputError
from odvs.io.aws import AwsOptions
from odvs.io.s3 import S3Account
from odvs.names import quoted
from odvs.settings import Settings
from odvs.storage.catalog.config import GLUE, REST, CatalogConfig, catalog_config, own_warehouse

_SECRET = "(?i)secret|password|token|access[.-]?key|credential|authorization"
_OF_SESSION = ("spark.sql.catalog.", "spark.sql.session.", "spark.sql.variable.")
# pyiceberg's options for a login that Java takes in other forms, or not at all.
_OTHER_LOGINS = ("rest.sigv4-enabled", "auth", "ssl", "client.profile-name")
_OF_REST = ("warehouse", "scope", "oauth2-server-uri", "token", "credential", "prefix", "header.")
_SQLITE_WAIT_MILLISECONDS = 60_000
# The URI's own parameters outrank these.
_POSTGRES_DRIVER = {
    # A pooler may give each transaction a server connection that lacks a prepared statement.
    "jdbc.prepareThreshold": "0",
    # In seconds. Iceberg connects once more after a silence, and the two stay within a minute.
    "jdbc.socketTimeout": "40",
    "jdbc.loginTimeout": "10",
}


def context_options(settings: Settings) -> dict[str, str]:
    """Build the Spark options that are fixed once it runs.

    They hold no secret, because they go on a command line.
    """
    options = {
        "spark.master": settings.spark_master,
        "spark.app.name": "odvs",
        "spark.driver.memory": settings.spark_driver_memory,
        "spark.executor.memory": settings.spark_executor_memory,
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.warehouse.dir": f"file://{(settings.home / 'cache' / 'spark').as_posix()}",
        "spark.redaction.regex": _SECRET,
        # The UI has no login.
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    if _is_on_this_machine(settings.spark_master):
        options |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    if not settings.spark_master.startswith("local"):
        aws = _aws(settings)
        variables = {
            "AWS_DEFAULT_REGION": aws.region,
            "AWS_REQUEST_CHECKSUM_CALCULATION": aws.request_checksum_calculation,
            "AWS_RESPONSE_CHECKSUM_VALIDATION": aws.response_checksum_validation,
        }
        options |= {f"spark.executorEnv.{name}": v for name, v in variables.items() if v}
    return options | {k: v for k, v in settings.spark_conf.items() if not is_secret(k)}


def java_properties(settings: Settings) -> dict[str, str]:
    """Build Java's system properties for the AWS settings that Iceberg has no option for.

    They hold for the driver's whole JVM.
    """
    aws = _aws(settings)
    given = {
        "aws.profile": aws.profile,
        "aws.requestChecksumCalculation": aws.request_checksum_calculation,
        "aws.responseChecksumValidation": aws.response_checksum_validation,
    }
    return {name: value for name, value in given.items() if value}


def session_options(settings: Settings) -> dict[str, str]:
    """Build the session options that make the store's Iceberg catalog Spark's default."""
    _refuse_unreachable(config := catalog_config(settings))
    S3Account.from_properties(config.properties).refuse_other_server()
    prefix = f"spark.sql.catalog.{config.name}"
    catalog = _catalog(settings, config) | _files(settings, config)
    catalog |= {
        "default-namespace": settings.iceberg_db,
        # With a cache, Spark would miss what the local engine has just committed.
        "cache-enabled": "false",
        # Without this, a new table would share the folder of a renamed or dropped one of its name.
        "unique-table-location": "true",
        "table-default.format-version": "2",
        "table-default.write.delete.granularity": "file",
    }
    return {
        prefix: "org.apache.iceberg.spark.SparkCatalog",
        **{f"{prefix}.{name}": value for name, value in catalog.items()},
        "spark.sql.defaultCatalog": config.name,
        "spark.sql.session.timeZone": "UTC",
        # With substitution, ${name} in a string would be replaced.
        "spark.sql.variable.substitute": "false",
        **{k: v for k, v in settings.spark_conf.items() if k.startswith(_OF_SESSION)},
    }


def is_secret(option: str) -> bool:
    """Tell whether an option's name suggests that its value is a secret."""
    return re.search(_SECRET, option) is not None


def _refuse_unreachable(config: CatalogConfig) -> None:
    """Raise InputError for an Iceberg catalog that ODVS cannot open in Spark."""
    if config.kind == GLUE:
        obstacle = "it is Glue"
    elif logins := [
        name for name in _OTHER_LOGINS if config.properties.get(name, "false") != "false"
    ]:
        obstacle = f"its login needs {logins[0]}"
    elif not re.fullmatch(r"[\w-]+", config.name) or config.name == "spark_catalog":
        obstacle = "Spark does not take that name for a catalog"
    else:
        return
    raise InputError(
        f"ODVS cannot open the catalog {quoted(config.name)} in Spark: {obstacle}.",
        "Use the local engine.",
    )


def _catalog(settings: Settings, config: CatalogConfig) -> dict[str, str]:
    """Build the options with which Java's Iceberg reaches a REST, SQLite or PostgreSQL catalog."""
    if config.kind == REST:
        uri = (config.uri or "").rstrip("/")
        given = {n: value for n, value in config.properties.items() if n.startswith(_OF_REST)}
        return {"type": "rest", "uri": uri, "oauth2-server-uri": f"{uri}/v1/oauth/tokens"} | given
    options = {
        "type": "jdbc",
        "warehouse": config.warehouse or own_warehouse(settings, config) or "",
    }
    database = config.database(settings)
    if database.path:
        return options | {
            "uri": f"jdbc:sqlite:file:{quote(database.path.as_posix())}",
            "jdbc.busy_timeout": str(_SQLITE_WAIT_MILLISECONDS),
        }
    url = database.url
    query = {name: str(value) for name, value in url.query.items()}
    login = {
        "user": query.pop("user", url.username),
        "password": query.pop("password", url.password),
    }
    host = url.host or query.pop("host", "localhost")
    address = f"{f'[{host}]' if ':' in host else host}:{url.port or query.pop('port', 5432)}"
    uri = f"jdbc:postgresql://{address}/{quote(url.database or '')}?{urlencode(query)}"
    options |= _POSTGRES_DRIVER
    return options | {"uri": uri.rstrip("?")} | {f"jdbc.{k}": v for k, v in login.items() if v}


def _files(settings: Settings, config: CatalogConfig) -> dict[str, str]:
    """Build the options with which Java's Iceberg reaches the warehouse's files.

    It uses S3FileIO for `s3://`, and Hadoop's for a folder.
    """
    # The `client.` options sort first, so that the `s3.` ones take their place.
    given = {n: v for n, v in sorted(config.properties.items()) if n.startswith(("client.", "s3."))}
    if "s3.access-key-id" in given:
        given.pop("client.session-token", None)
    if "s3.region" in given:
        given["client.region"] = given.pop("s3.region")
    # Java reads the keys under another name than pyiceberg does.
    options = {re.sub(r"^client\.(?!region)", "s3.", name): v for name, v in given.items()}
    if region := options.get("client.region") or _aws(settings).region:
        options["client.region"] = region
    if "s3.endpoint" in options:
        options["s3.path-style-access"] = "true"
    return options | {"io-impl": "org.apache.iceberg.io.ResolvingFileIO"}


def _aws(settings: Settings) -> AwsOptions:
    """Return the AWS options, completed from the profile if that can be read."""
    options = AwsOptions.of(settings)
    # A store in a folder needs no profile, and one on S3 reports a faulty one as it is opened.
    with suppress(InputError):
        return options.resolved()
    return options


def _is_on_this_machine(master: str) -> bool:
    """Tell whether a Spark master is local, or at a loopback address."""
    if master.startswith("local"):
        return True
    host = master.removeprefix("spark://").rpartition(":")[0]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
