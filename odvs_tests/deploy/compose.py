"""The Compose file's services as local processes, since no Docker engine can be had.

Commands, environments, mounts, dependencies and health checks are the files' own. Host names
become 127.0.0.1, ports become free ones, and each service has a folder in place of its image.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from odvs_tests.conftest import ROOT
from odvs_tests.services import JARS, free_port, listening, program, wait_for

DOCKER = ROOT / "docker"
PATIENCE = 300
# PostgreSQL refuses to run as root.
_NOT_ROOT = {"user": "nobody"} if os.geteuid() == 0 else {}


def run(*command, **keywords):
    """Its output. It gets none of the user's settings."""
    keywords.setdefault("env", {"PATH": os.environ["PATH"]})
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_env(folder, **more):
    """A .env in the folder, made as the docs say. Returns its values."""
    run(sys.executable, DOCKER / "make_env.py", shutil.copy(DOCKER / ".env.example", folder))
    with (folder / ".env").open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in more.items())
    return dict(re.findall(r"^(\w+)=(.*)", (folder / ".env").read_text(), re.M))


def compose_config(env_file):
    files = ["--file", DOCKER / "compose.yaml", "--env-file", env_file, "--profile", "*"]
    return json.loads(run(program("docker-compose"), *files, "config", "--format", "json"))


def instructions(word):
    """Those of the Dockerfile's last stage."""
    stage = (DOCKER / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    return re.findall(rf"^{word} (.*)", stage, re.M)


def ports_of(service):
    published = [port["target"] for port in service.get("ports", [])]
    return [str(port) for port in [*published, *service.get("expose", [])]]


def command_of(service, arguments=()):
    return [*(service.get("entrypoint") or []), *(arguments or service.get("command") or [])]


class Stack:
    def __init__(self, folder):
        self.folder, self._processes, self._ready = folder, {}, set()
        self.datasets, self.backups = folder / "datasets", folder / "backups"
        self.datasets.mkdir()
        self.backups.mkdir()
        self.env = write_env(folder, DATASETS_FOLDER=self.datasets, BACKUP_FOLDER=self.backups)
        self._config = compose_config(folder / ".env")
        self.services = self._config["services"]
        self._ports = {p: free_port() for s in self.services.values() for p in ports_of(s)}
        self._hosts = {
            host: name
            for name, service in self.services.items()
            for host in [name, *(service["networks"]["default"] or {}).get("aliases", [])]
        }
        initdb = program("initdb", *Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        folders = [Path(sys.executable).parent, Path(initdb).resolve().parent, os.environ["PATH"]]
        self._path = os.pathsep.join(map(str, folders))

    def url(self, name):
        return f"http://127.0.0.1:{self._ports[ports_of(self.services[name])[0]]}"

    def root(self, name):
        return self.folder / "containers" / name

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def environment(self, name):
        service = self.services[name]
        given = (
            dict(line.split("=", 1) for line in instructions("ENV")) if _is_ours(service) else {}
        )
        given |= service.get("environment", {})
        mapped = {
            key: self._map(name, value, key.endswith("_HOST")) for key, value in given.items()
        }
        return {"HOME": str(self.root(name))} | mapped | {
            "PATH": self._path,
            "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]]),
            "AWS_EC2_METADATA_DISABLED": "true",
            "SPARK_LOCAL_IP": "127.0.0.1",
        }  # fmt: skip

    def up(self, *names):
        """As `docker compose up --wait`."""
        for name in names:
            self.start(name)
        for name in names:
            self._wait_until_healthy(name)

    def run(self, name, *arguments):
        """As `docker compose run`."""
        self.start_dependencies(name)
        return self._execute(name, command_of(self.services[name], arguments))

    def is_healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self._execute(name, command).returncode == 0

    def stop(self, *names):
        for name in names or reversed(list(self._processes)):
            process = self._processes.pop(name)
            self._ready.discard(name)
            # The image of PostgreSQL has this as its STOPSIGNAL.
            process.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            _kill(process)

    def kill(self, *names):
        for name in names or list(self._processes):
            self._ready.discard(name)
            _kill(self._processes.pop(name))

    def lose_everything(self):
        """But the backups."""
        self.kill(*self._processes.keys() - {"postgres"})
        self.stop()
        self._ready.clear()
        shutil.rmtree(self.folder / "volumes")
        shutil.rmtree(self.folder / "containers")

    def start(self, name):
        if name in self._processes:
            return
        self.start_dependencies(name)
        command, options = self._prepared(name, command_of(self.services[name]))
        if name == "postgres":
            self._initdb(options := options | _NOT_ROOT)
        with (self.folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                command, stdout=log, stderr=log, start_new_session=True, **options
            )

    def start_dependencies(self, name):
        for other, how in self.services[name].get("depends_on", {}).items():
            if how["condition"] == "service_healthy":
                self.up(other)
            elif other not in self._ready:
                done = self.run(other)
                assert done.returncode == 0, done.stdout + done.stderr
                self._ready.add(other)

    def _wait_until_healthy(self, name):
        ports = [self._ports[port] for port in ports_of(self.services[name])]

        def healthy():
            assert self._processes[name].poll() is None, self.log(name)
            # Some checks take seconds to start, so none is made before it can pass.
            return all(map(listening, ports)) and self.is_healthy(name)

        if name not in self._ready:
            wait_for(f"{name} to be healthy", healthy, PATIENCE)
            self._ready.add(name)

    def _initdb(self, options):
        """What the image's entrypoint does."""
        root, data = self.root("postgres"), Path(options["env"]["PGDATA"]).resolve()
        (root / "password").write_text(options["env"]["POSTGRES_PASSWORD"])
        (sockets := root / "var/run/postgresql").mkdir(parents=True, exist_ok=True)
        for path in [data, sockets, root / "password"] if _NOT_ROOT else []:
            shutil.chown(path, "nobody")
        if not any(data.iterdir()):
            login = ["-U", "postgres", "--pwfile=password", "-A", "scram-sha-256"]
            run("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync", **options)

    def _execute(self, name, command):
        command, options = self._prepared(name, command)
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)

    def _prepared(self, name, command):
        root, service = self.root(name), self.services[name]
        if not root.exists():
            self._create(name)
        if not shutil.which(command[0], path=self._path):
            program(command[0])
        before = ["", *command[:-1]]
        mapped = [self._map(name, w, b == "--host") for b, w in zip(before, command, strict=True)]
        cwd = f"{root}{instructions('WORKDIR')[-1]}" if _is_ours(service) else root
        return mapped, {"env": self.environment(name), "cwd": cwd}

    def _create(self, name):
        root, service = self.root(name), self.services[name]
        root.mkdir(parents=True)
        if _is_ours(service):
            for source, target in (c.split() for c in instructions("COPY") if "--from" not in c):
                self._copy(name, ROOT / source, Path(f"{root}{target}"))
            (root / "opt/odvs/jars").symlink_to(JARS)
        for mount in service.get("volumes", []):
            # Under `/` a bind mount's absolute source stays as it is.
            source, target = self.folder / "volumes" / mount["source"], root / mount["target"][1:]
            target.parent.mkdir(parents=True, exist_ok=True)
            if mount.get("read_only"):
                self._copy(name, source, target)
            else:
                source.mkdir(parents=True, exist_ok=True)
                target.symlink_to(source)
        for secret in service.get("secrets", []):
            (root / "run/secrets").mkdir(parents=True, exist_ok=True)
            variable = self._config["secrets"][secret["source"]]["environment"]
            (root / "run/secrets" / secret["source"]).write_text(self.env[variable])

    def _copy(self, name, source, target):
        def copy(source, target):
            if Path(source).is_relative_to(DOCKER) and Path(source).suffix in (".yml", ".yaml"):
                Path(target).write_text(self._map(name, Path(source).read_text()))
            else:
                shutil.copyfile(source, target)

        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, copy_function=copy)
        else:
            copy(source, target)

    def _map(self, name, text, is_host=False):
        def address(found):
            if found[1] not in self._hosts:
                return found[0]
            assert found[2] in ports_of(self.services[self._hosts[found[1]]]), found[0]
            return f"127.0.0.1:{found[2]}"

        if is_host and text in self._hosts:
            return "127.0.0.1"
        text = re.sub(r"([\w.-]+):(\d+)\b", address, text).replace("0.0.0.0", "127.0.0.1")
        text = re.sub(r"\b\d{4}\b", lambda found: str(self._ports.get(found[0], found[0])), text)
        mounts = [mount["target"] for mount in self.services[name].get("volumes", [])]
        paths = "|".join([*mounts, "/opt/odvs", "/var/lib/odvs", "/var/run", "/run/secrets"])
        return re.sub(rf"(?<![\w/.-])(?=({paths})\b)", str(self.root(name)), text)


def _is_ours(service):
    return service["image"].startswith("odvs:")


def _kill(process):
    """With all that it started, as when a container ends."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
