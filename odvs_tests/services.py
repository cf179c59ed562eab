"""Real servers on loopback, started once for a test run from the programs on the PATH."""

import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path

import boto3
import psycopg
import pytest

ACCESS_KEY, SECRET_KEY, REGION = "odvs-tests", "minio-secret-of-tests", "us-east-1"
PASSWORD = "postgres-secret-of-tests"
# Or each connection would hash the password 4,096 times. The setting is new in PostgreSQL 16.
_CHEAP_LOGIN = f"""
    SELECT set_config(name, '1', true) FROM pg_settings WHERE name = 'scram_iterations';
    ALTER ROLE odvs PASSWORD '{PASSWORD}'
"""
# Iceberg's servlet answers the credential ID:ANYTHING with this token.
CLIENT_ID = "odvs-tests"
TOKEN = f"client-credentials-token:sub={CLIENT_ID}"
REST_SERVER = Path(__file__).parent / "storage" / "rest_server"
JARS = Path(__file__).parent.parent / ".jars"
# For little data, on which the JVM's better compiler and Spark's 200 partitions only cost time.
QUICK_JVM = (
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    # Spark has so many classes that they would crowd the code cache, and force full collections.
    " -XX:ReservedCodeCacheSize=256m -XX:MetaspaceSize=512m"
    " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
SPARK_CONF = (
    f"spark.sql.shuffle.partitions=2 spark.driver.extraJavaOptions='{QUICK_JVM}'"
    f" spark.executor.extraJavaOptions='{QUICK_JVM}'"
)
SPARK = {
    "SPARK_MASTER": "local[2]",
    "SPARK_DRIVER_MEMORY": "2g",
    "SPARK_EXECUTOR_MEMORY": "600m",
    "ODVS_SPARK_JARS": str(JARS),
    "ODVS_SPARK_CONF": f"{SPARK_CONF} spark.python.daemon.module=odvs_tests.spark.warm_daemon",
}


def _own_ports():
    """Below those that the kernel gives to connections, and shared with no other test process."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = list(
        range(20_000 + worker, 32_768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
    )
    # Two test runs on one machine then rarely want the same.
    random.Random(os.getpid()).shuffle(ports)
    return cycle(ports)


_PORTS = _own_ports()


def free_port():
    """It stays free for a server that is slow to start."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def wait_for(what, condition, seconds=300):
    """The first true result. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name, *elsewhere):
    if not (found := shutil.which(name) or next(map(str, elsewhere), None)):
        pytest.skip(f"{name} is not installed; CONTRIBUTING.md says how to get it")
    return found


@contextmanager
def serving(command, port, log, stop_signal=15, **keywords):
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **keywords)
    try:
        wait_for(command[0], lambda: listening(port) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.send_signal(stop_signal)
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()


@dataclass(frozen=True)
class Minio:
    endpoint: str

    @property
    def environment(self):
        return {
            "S3_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": REGION,
        }

    @cached_property
    def client(self):
        return boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name=REGION,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )

    def sizes(self, bucket):
        """Of each object, by its key. A missing bucket has none."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        try:
            return {
                item["Key"]: item["Size"] for page in pages for item in page.get("Contents", [])
            }
        except self.client.exceptions.NoSuchBucket:
            return {}

    def unused_bucket(self):
        return f"test-{uuid.uuid4().hex[:12]}"

    def new_bucket(self):
        self.client.create_bucket(Bucket=(name := self.unused_bucket()))
        return name


@dataclass(frozen=True)
class Postgres:
    port: int

    def uri(self, database):
        return f"postgresql://odvs:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Its URI."""
        with psycopg.connect(self.uri("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'test_{uuid.uuid4().hex[:12]}')}")
        return self.uri(name)


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    command = [program("minio"), "server", "--address", f"127.0.0.1:{port}", folder / "data"]
    environment = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        # Or it would walk the buckets of all earlier tests each minute.
        "MINIO_SCANNER_SPEED": "slowest",
    }
    with serving(command, port, folder / "log", env=environment):
        yield Minio(f"http://127.0.0.1:{port}")


@pytest.fixture
def minio(minio_server, monkeypatch):
    """MinIO, with its endpoint and keys in the environment. The warehouse is not moved there."""
    for name, value in minio_server.environment.items():
        monkeypatch.setenv(name, value)
    return minio_server


@contextmanager
def _folder_of_a_server():
    """A folder, and the keywords that run a program there.

    PostgreSQL and PgBouncer refuse to run as root, and another user cannot enter pytest's folders.
    """
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        if user:
            shutil.chown(name, "nobody")
        yield Path(name), user


@pytest.fixture(scope="session")
def postgres():
    initdb = program("initdb", *Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    with _folder_of_a_server() as (folder, user):
        port = free_port()
        (folder / "password").write_text(PASSWORD)
        options = ["-U", "odvs", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"]
        subprocess.run(
            [initdb, "data", "--no-locale", *options],
            cwd=folder,
            check=True,
            capture_output=True,
            **user,
        )
        command = [Path(initdb).resolve().with_name("postgres"), "-D", "data", "-p", str(port)]
        command += ["-h", "127.0.0.1", "-k", "", "-F", "-c", "autovacuum=off"]
        with serving(command, port, folder / "log", stop_signal=2, cwd=folder, **user):
            server = Postgres(port)
            wait_for("PostgreSQL", lambda: _answers(server))
            with psycopg.connect(server.uri("postgres")) as connection:
                connection.execute(_CHEAP_LOGIN)
            yield server


@contextmanager
def pgbouncer_before(target):
    """PgBouncer in transaction mode, for each database of the PostgreSQL at that port.

    It resets a server connection after each transaction, so no state of a session lasts by luck.
    """
    command, port = [program("pgbouncer", *Path("/usr/sbin").glob("pgbouncer")), "ini"], free_port()
    with _folder_of_a_server() as (folder, user):
        (folder / "users").write_text(f'"odvs" "{PASSWORD}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={target}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 4\nserver_round_robin = 1\nserver_reset_query_always = 1\n"
        )
        with serving(command, port, folder / "log", stop_signal=9, cwd=folder, **user):
            yield Postgres(port)


@pytest.fixture
def pgbouncer(postgres, monkeypatch):
    """The environment names a new database behind PgBouncer, for the catalog and registry."""
    name = postgres.new_database().rpartition("/")[2]
    with pgbouncer_before(postgres.port) as pooler:
        monkeypatch.setenv("ODVS_CATALOG_URI", pooler.uri(name))
        monkeypatch.setenv("ODVS_REGISTRY_URI", pooler.uri(name))
        yield pooler.uri(name)


@pytest.fixture
def stack(minio, postgres, monkeypatch):
    """The environment names a new bucket, and a new database for the catalog and registry."""
    database = postgres.new_database()
    monkeypatch.setenv("ODVS_S3_BUCKET", minio.unused_bucket())
    monkeypatch.setenv("ODVS_CATALOG_URI", database)
    monkeypatch.setenv("ODVS_REGISTRY_URI", database)


@dataclass(frozen=True)
class RestServer:
    uri: str
    # Where it keeps its catalog, and the tables whose location it chooses.
    database: str
    bucket: str


@pytest.fixture(scope="session")
def rest_server(minio_server, postgres, tmp_path_factory):
    libraries = REST_SERVER / "target" / "dependency"
    if not libraries.is_dir():
        pytest.skip("Iceberg's REST server is not fetched; CONTRIBUTING.md says how to get it")
    port, database, bucket = free_port(), postgres.new_database(), minio_server.new_bucket()
    properties = {
        "uri": f"jdbc:postgresql://{database.partition('@')[2]}",
        "jdbc.user": "odvs",
        "jdbc.password": PASSWORD,
        "jdbc.schema-version": "V1",
        "warehouse": f"s3://{bucket}",
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "s3.endpoint": minio_server.endpoint,
        "s3.path-style-access": "true",
        "s3.access-key-id": ACCESS_KEY,
        "s3.secret-access-key": SECRET_KEY,
        "client.region": REGION,
    }
    command = [program("java"), *QUICK_JVM.split(), "-Xmx512m", "-cp", libraries / "*"]
    command += [REST_SERVER / "Server.java", str(port), TOKEN, *map("=".join, properties.items())]
    folder = tmp_path_factory.mktemp("rest")
    environment = {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    with serving(command, port, folder / "log", env=environment):
        yield RestServer(f"http://127.0.0.1:{port}", database, bucket)


@pytest.fixture
def rest(minio, rest_server, monkeypatch):
    """The environment names a new bucket, and a new namespace of the REST catalog."""
    monkeypatch.setenv("ODVS_S3_BUCKET", minio.unused_bucket())
    monkeypatch.setenv("ODVS_CATALOG_URI", rest_server.uri)
    monkeypatch.setenv("ODVS_CATALOG_TOKEN", TOKEN)
    monkeypatch.setenv("ODVS_ICEBERG_DB", f"test_{uuid.uuid4().hex[:12]}")
    return rest_server


@pytest.fixture
def backend(request):
    """A folder and SQLite, unless the test is marked with `on`. Ask for it before `store`."""
    name = getattr(request, "param", "folder")
    if name != "folder":
        request.getfixturevalue(name)
    return name


def on(*backends):
    """Run the test on each: "folder", or the name of a fixture that sets the environment."""
    return pytest.mark.parametrize("backend", backends, indirect=True)


on_every_backend = on("folder", "stack", "rest")


@pytest.fixture
def closed_port():
    """Held, so that no server can be there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def _answers(server):
    try:
        psycopg.connect(server.uri("postgres")).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture
def spark(isolated, monkeypatch):
    """The settings for Spark. Its JVM starts with the first use, and lasts for the test run."""
    program("java")
    if not any(JARS.glob("*.jar")):
        pytest.skip("Spark's jars are not fetched; CONTRIBUTING.md says how to get them")
    for name, value in SPARK.items():
        monkeypatch.setenv(name, value)
