"""What `odvs up` refuses, and what it gives the servers. odvs_tests/daemon/ runs them."""

import socket
import sys
from importlib.resources import files

import pytest
import yaml

from odvs.up import processes, watchdog
from odvs.up.servers import Server, ServerHome
from odvs.up.supervisor import choose_ports
from odvs_tests.conftest import ROOT
from odvs_tests.services import free_port, wait_for

STUBBORN = """
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("x" * 100, flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("name", ["dagster.yaml", "workspace.yaml"])
def test_the_packaged_defaults_are_the_projects_files(name):
    assert (files("odvs.up") / name).read_bytes() == (ROOT / name).read_bytes()


def test_a_taken_port_is_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("up", "--port", port := taken.getsockname()[1])

    assert (outcome.status, outcome.out) == (1, "")
    assert f"Port {port} cannot be used: Address already in use.\nChoose another" in outcome.err


def test_the_apis_port_follows_the_uis_unless_it_is_named(cli):
    port = free_port()
    following = choose_ports(port, {"api": None})["api"]
    with socket.create_server(("127.0.0.1", following)):
        assert choose_ports(port, {"api": None})["api"] != following
        assert "another with --api-port" in cli("up", "--port", port, "--api-port", following).err
    assert "must differ" in cli("up", "--port", port, "--api-port", port).err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("dagster.yaml", "a: b\npassword: hunter2: c", "dagster.yaml is not valid YAML on line 2"),
        ("dagster.yaml", "- a", "dagster.yaml must be a mapping"),
        ("dagster.yaml", "concurency: {}", 'unexpected config entry "concurency"'),
        ("workspace.yaml", "lode_from: []", 'unexpected config entry "lode_from"'),
    ],
)
def test_a_mistake_in_dagsters_files_is_named(cli, write, name, text, message):
    write(name, text)

    outcome = cli("up", "--port", free_port())

    assert (outcome.status, outcome.out) == (2, "")
    assert name in outcome.err
    assert message in outcome.err
    assert "Traceback" not in outcome.err
    assert "hunter2" not in outcome.err


def test_a_home_that_cannot_be_made_is_an_error(cli, write):
    write("home", "a file")

    outcome = cli("up", "--port", free_port())

    assert outcome.status == 1
    assert "Check that the ODVS home" in outcome.err


def test_the_instance_follows_the_working_folders_file_at_each_start(write, tmp_path):
    site, own = ServerHome(tmp_path / "home"), write("dagster.yaml", "telemetry: {enabled: true}")

    def configured():
        site.configure_instance()
        return yaml.safe_load((tmp_path / "home/dagster/dagster.yaml").read_bytes())

    assert configured() == {"telemetry": {"enabled": False}}
    own.unlink()
    assert configured() == yaml.safe_load((ROOT / "dagster.yaml").read_bytes())


def test_the_servers_get_dot_env_under_the_environment(write, tmp_path, monkeypatch):
    write(".env", "\ufeffODVS_ICEBERG_DB=file\nODVS_MEMORY_LIMIT=1GB\nOTHER='a b'\nBARE\n")
    monkeypatch.setenv("ODVS_ICEBERG_DB", "")
    monkeypatch.setenv("ODVS_MEMORY_LIMIT", "2GB")

    given = ServerHome(tmp_path).environment()

    names = ("ODVS_ICEBERG_DB", "ODVS_MEMORY_LIMIT", "OTHER", "BARE")
    assert [given.get(name) for name in names] == ["file", "2GB", "a b", None]


def test_a_long_log_is_set_aside_and_a_server_that_will_not_stop_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_MAX_LOG_BYTES", 50)
    monkeypatch.setattr(watchdog, "_GRACE_SECONDS", 0.2)
    log = tmp_path / "stubborn.log"
    with (tmp_path / "lock").open("w") as lock:
        running = processes.ServerProcesses(tmp_path, {}, lock.fileno())
    try:
        running.start(Server("Stubborn", "stubborn", lambda: [sys.executable, "-c", STUBBORN]))
        wait_for("its output", log.read_text)
        running.check()
    finally:
        running.stop(hurried=lambda: False)

    assert running.started[0].process.poll() is not None
    assert (log.read_text(), (tmp_path / "stubborn.previous.log").read_text()[:3]) == ("", "xxx")
