"""Finding Java, and the pinned jars for Iceberg, which Spark's own copy of Ivy fetches."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from xml.sax.saxutils import quoteattr

from odvs import extras
from odvs.errors import InputError, StorageError, storage_errors
from odvs.settings import Settings

_ICEBERG = "1.12.0"
_FETCH_SECONDS = 30 * 60
_BY_HAND = (
    "Or run odvs spark jars FOLDER on another machine, and name the folder in ODVS_SPARK_JARS."
)
_MIN_JAVA = 17
_REMEDY = (
    f"Install Java {_MIN_JAVA} or 21 and put it on the PATH or in JAVA_HOME, or leave out "
    "--engine spark: the local engine needs no Java."
)


@dataclass(frozen=True)
class Jar:
    """A jar's Maven coordinates, and the SHA-256 that it must have."""

    group: str
    artifact: str
    version: str
    sha256: str

    @property
    def file_name(self) -> str:
        """The name under which the jar is saved."""
        return f"{self.artifact}-{self.version}.jar"

    def __str__(self) -> str:
        return f"{self.group}:{self.artifact}:{self.version}"


# All are always loaded, because a running JVM takes no new ones, and one process may open several
# stores.
JARS = (
    Jar(
        "org.apache.iceberg",
        "iceberg-spark-runtime-4.1_2.13",
        _ICEBERG,
        "3123c3798af642dd537230923548e013ef41cc28b6626e5225808cf5670a0f82",
    ),
    Jar(
        "org.apache.iceberg",
        "iceberg-aws-bundle",
        _ICEBERG,
        "dd7e49ffa4ac9b215bed846581991259e3aec9bb2fa08d6cec029c46cd66d957",
    ),
    Jar(
        "org.xerial",
        "sqlite-jdbc",
        "3.55.0.0",
        "e3c658125a6faf6399baa84bb4418c739f4eab8266be9648c0c1a0df97ec2c0f",
    ),
    Jar(
        "org.postgresql",
        "postgresql",
        "42.7.15",
        "9776fca62dfc84f312d5c1aff9791f6f3cf56d518a8eca4a3a8dca7a95ef8881",
    ),
)


def find_jars(settings: Settings) -> list[Path]:
    """List the jars to start Spark with.

    They are those in ODVS_SPARK_JARS, or else the pinned ones, which are fetched on first use.
    """
    if (folder := settings.spark_jars) is None:
        settings.make_home()
        return fetch_jars(settings, settings.home / "cache" / "jars")
    found = sorted(folder.glob("*.jar"))
    if not any(jar.name.startswith("iceberg-spark-runtime-4.1") for jar in found):
        raise InputError(
            f"ODVS_SPARK_JARS is {folder}, which lacks {JARS[0].file_name}.",
            f"Fill it with odvs spark jars {folder}, or unset ODVS_SPARK_JARS.",
        )
    return found


@storage_errors()
def fetch_jars(settings: Settings, folder: Path) -> list[Path]:
    """Download the pinned jars that the folder lacks or has damaged, and list them all."""
    extras.SPARK.require()
    folder.mkdir(parents=True, exist_ok=True)
    for jar in JARS:
        if not _is_whole(folder / jar.file_name, jar):
            logging.getLogger("odvs").warning("Fetching %s for Spark.", jar)
            _fetch(jar, settings.spark_repository, folder)
    return [folder / jar.file_name for jar in JARS]


def _is_whole(path: Path, jar: Jar) -> bool:
    """Tell whether the file exists and has the jar's SHA-256."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == jar.sha256


def _fetch(jar: Jar, repository: str | None, folder: Path) -> None:
    """Download one jar into the folder with Ivy, and check its SHA-256."""
    ivy = next(Path(str(files("pyspark")), "jars").glob("ivy-*.jar"))
    root = f" root={quoteattr(repository)}" if repository else ""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        (scratch / "ivy.xml").write_text(
            '<ivysettings><settings defaultResolver="maven"/><resolvers>'
            f'<ibiblio name="maven" m2compatible="true" usepoms="false"{root}/>'
            "</resolvers></ivysettings>",
            encoding="utf-8",
        )
        command = [find_java(), "-jar", str(ivy), "-settings", "ivy.xml", "-cache", "cache"]
        command += ["-dependency", jar.group, jar.artifact, jar.version]
        command += ["-retrieve", "fetched/[artifact].[ext]"]
        try:
            output = subprocess.run(
                command, cwd=scratch, capture_output=True, errors="replace", timeout=_FETCH_SECONDS
            ).stdout
        except subprocess.TimeoutExpired:
            output = "Server access error: no answer"
        fetched = scratch / "fetched" / f"{jar.artifact}.jar"
        if not fetched.is_file():
            reason = re.search(r"(Host \S+ not found|Server access error.*)", output)
            raise StorageError(
                f"{jar} could not be fetched from Maven: {reason[1] if reason else 'not found'}.",
                f"Check the network, or name a mirror in ODVS_SPARK_REPOSITORY. {_BY_HAND}",
            )
        if not _is_whole(fetched, jar):
            raise StorageError(
                f"{jar} was fetched, but its SHA-256 is not the pinned one.",
                f"Check ODVS_SPARK_REPOSITORY and any proxy. {_BY_HAND}",
            )
        fetched.replace(folder / jar.file_name)


def find_java() -> str:
    """Find the `java` that Spark would start. Raises StorageError if it is missing or too old."""
    home = os.environ.get("JAVA_HOME")
    program = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if program is None:
        where = f"JAVA_HOME is {home}, which has none" if home else "there is none on the PATH"
        raise StorageError(f"Spark needs Java, and {where}.", _REMEDY)
    try:
        answer = subprocess.run([program, "-version"], capture_output=True, errors="replace")
    except OSError as error:
        raise StorageError(f"Java at {program} cannot be run: {error.strerror}.", _REMEDY) from None
    found = re.search(r'version "(?:1\.)?(\d+)', answer.stderr)
    if found is None:
        raise StorageError(f"Spark needs Java, and {program} does not work.", _REMEDY)
    if int(found[1]) < _MIN_JAVA:
        raise StorageError(
            f"Spark needs Java {_MIN_JAVA}, and {program} is Java {found[1]}.", _REMEDY
        )
    return program
