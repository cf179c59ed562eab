"""What can be checked of the files without an engine, a cluster or an AWS account."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

import odvs
from odvs.settings import Settings, env_variables_of
from odvs_tests.conftest import ROOT
from odvs_tests.deploy.compose import (
    DOCKER,
    command_of,
    compose_config,
    instructions,
    run,
    write_env,
)
from odvs_tests.services import program

MAKE_ENV = [sys.executable, DOCKER / "make_env.py"]


def read(path):
    return yaml.safe_load(path.read_text())


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    """The services, and the values of .env."""
    values = write_env(folder := tmp_path_factory.mktemp("compose"))
    return compose_config(folder / ".env")["services"], values


def test_every_service_is_pinned_checked_and_on_loopback(compose):
    services, _ = compose
    for name, service in services.items():
        assert re.search(r":(v?\d+\.\d+|RELEASE\.)", service["image"]), name
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        assert ("healthcheck" in service) == (service.get("restart") == "unless-stopped"), name
        for mount in service.get("volumes", []):
            assert not mount.get("read_only") or Path(mount["source"]).exists(), name
    assert services["api"]["image"] == f"odvs:{version('odvs')}"


def test_a_server_listens_where_other_containers_reach_it(compose):
    """The local stack is all on loopback, and so cannot tell."""
    for name in ["minio", "postgres", "dagster-code", "dagster-webserver", "api", "explorer"]:
        assert "0.0.0.0" in " ".join(command_of(compose[0][name])), name


def test_odvs_gets_no_administrator_password(compose):
    services, values = compose
    ours = json.dumps([s for s in services.values() if s["image"].startswith("odvs:")])
    assert {name for name, value in values.items() if value in ours} == {
        *("ODVS_API_TOKEN", "DATABASE_PASSWORD", "STORE_SECRET", "JUPYTER_TOKEN")
    }


def test_compose_refuses_the_example_without_its_secrets():
    with pytest.raises(AssertionError, match=r"make_env\.py writes \.env"):
        compose_config(DOCKER / ".env.example")


def test_secrets_are_private_distinct_and_never_overwritten(tmp_path):
    values = write_env(tmp_path)
    assert len(set(values.values())) == len(values) == 8
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    again = subprocess.run([*MAKE_ENV, ".env.example"], capture_output=True, text=True)
    assert again.returncode == 1
    assert values["STORE_SECRET"] in (tmp_path / ".env").read_text()


def test_the_image_gets_its_files_and_does_not_run_as_root():
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    assert all((ROOT / path).exists() for path in allowed)
    assert {c.split()[0] for c in instructions("COPY") if "--from" not in c} <= set(allowed)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {*packages, project["project"]["readme"], "constraints.txt"} <= set(allowed)
    assert instructions("USER") == ["10001:0"]


def test_the_pipeline_service_and_the_sensor_make_the_same_first_version():
    """After `up` they race for it, and a version never changes."""
    given = read(DOCKER / "dagster/example.yaml")["ops"]["ingest"]["config"]
    declared = read(ROOT / "datasets/cafe_sales.yaml")
    declared |= declared.pop("deliveries")[0] | {"dataset": declared.pop("name")}
    for name in ("source", "contract"):
        given[name] = f"../{given[name]}"
    assert given == {
        k: v for k, v in declared.items() if k not in ("description", "owners", "tags")
    }


def test_dagster_is_configured_as_on_a_laptop():
    assert read(ROOT / "dagster.yaml").items() <= read(DOCKER / "dagster/dagster.yaml").items()


def test_the_alerts_fire_when_they_should():
    run(program("promtool"), "check", "rules", DOCKER / "prometheus/rules.yml")
    run("promtool", "test", "rules", Path(__file__).with_name("alerts.yml"))


def test_grafana_is_given_the_dashboard_and_its_source(compose):
    folder = DOCKER / "grafana"
    [source] = read(folder / "provisioning/datasources/prometheus.yml")["datasources"]
    [provider] = read(folder / "provisioning/dashboards/odvs.yml")["providers"]
    mounts = {mount["target"]: mount["source"] for mount in compose[0]["grafana"]["volumes"]}
    [dashboard] = Path(mounts[provider["options"]["path"]]).iterdir()
    panels = json.loads(dashboard.read_text())["panels"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}


@pytest.fixture(scope="module", params=["aws", "in-cluster"])
def manifests(request, tmp_path_factory):
    """An overlay's objects, by kind and name."""
    copy = tmp_path_factory.mktemp("openshift")
    for folder in ("deploy/openshift", "docker/setup"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("*.env"))
    overlay = copy / "deploy/openshift" / request.param
    run(*MAKE_ENV, *overlay.glob("*.example"))
    (overlay / "terraform.env").write_text("ODVS_ENV=production\n")
    found = {}
    for item in yaml.safe_load_all(run(program("kustomize"), "build", overlay)):
        found.setdefault(item["kind"], {})[item["metadata"]["name"]] = item
    return found


def pods(manifests, *kinds):
    items = (item for kind in kinds for item in manifests.get(kind, {}).values())
    return [item["spec"]["template"]["spec"] for item in items]


def test_the_pods_fit_the_restricted_security_context(manifests):
    for pod in pods(manifests, "Deployment", "Job"):
        # With no user id: OpenShift refuses one outside the namespace's range.
        assert pod["securityContext"] == {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        for container in pod["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": True,
            }
            mounted = {mount["name"] for mount in container["volumeMounts"]}
            assert mounted <= {volume["name"] for volume in pod["volumes"]}


def test_the_pods_run_the_commands_and_images_of_the_compose_file(manifests, compose):
    for container in (c for pod in pods(manifests, "Deployment") for c in pod["containers"]):
        service = compose[0][container["name"]]
        assert container["image"].endswith(f"/{service['image']}") or (
            container["image"] == service["image"]
        )
        assert "livenessProbe" in container
        if container["name"].startswith("dagster"):
            on_loopback = [word.replace("0.0.0.0", "127.0.0.1") for word in service["command"]]
            assert container["args"] == on_loopback
            assert (
                container["livenessProbe"]["exec"]["command"] == service["healthcheck"]["test"][1:]
            )
        elif service["image"].startswith("odvs:"):
            assert container["args"] == service["command"]
            path = container["readinessProbe"]["httpGet"]["path"]
            assert service["healthcheck"]["test"][-1].endswith(path)


def test_only_the_servers_with_a_token_have_routes(manifests):
    routes = [route["spec"] for route in manifests["Route"].values()]
    assert {route["to"]["name"] for route in routes} == {"odvs-api", "odvs-explorer"}
    assert {route["tls"]["insecureEdgeTerminationPolicy"] for route in routes} == {"Redirect"}
    assert "odvs-dagster" not in manifests["Service"]
    for name, service in manifests["Service"].items():
        labels = manifests["Deployment"][name]["spec"]["template"]["metadata"]["labels"]
        assert service["spec"]["selector"].items() <= labels.items()


def test_every_secret_that_is_referred_to_exists(manifests):
    containers = [c for pod in pods(manifests, "Deployment", "Job") for c in pod["containers"]]
    [endpoint] = manifests["ServiceMonitor"]["odvs"]["spec"]["endpoints"]
    references = [endpoint["authorization"]["credentials"]]
    for container in containers:
        variables = container.get("env", [])
        references += [v["valueFrom"]["secretKeyRef"] for v in variables if "valueFrom" in v]
        whole = (source["secretRef"] for source in container.get("envFrom", []))
        references += [secret | {"key": "ODVS_API_TOKEN"} for secret in whole]
    for reference in references:
        assert reference["key"] in manifests["Secret"][reference["name"]]["data"]


def test_openshift_has_the_same_alerts(manifests):
    assert manifests["PrometheusRule"]["odvs"]["spec"] == read(DOCKER / "prometheus/rules.yml")


def test_the_settings_for_the_cluster_are_valid():
    example = ROOT / "deploy/openshift/in-cluster/settings.env.example"
    run(*MAKE_ENV, shutil.copy(example, ".env.example"))
    settings = odvs.open().settings
    [password] = re.findall("DATABASE_PASSWORD=(.+)", Path(".env").read_text())
    assert settings.registry_uri == f"postgresql://odvs:{password}@odvs-postgres:5432/odvs"
    assert settings.env == "production"


def test_terraform_is_formatted_and_its_outputs_are_settings():
    run(program("tofu"), "fmt", "-check", "-diff", "-recursive", ROOT / "deploy/terraform")
    names = re.findall(
        r"^    ([A-Z]\w+) +=", (ROOT / "deploy/terraform/outputs.tf").read_text(), re.M
    )
    known = {name for field in Settings.model_fields for name in env_variables_of(field)}
    assert set(names) - known == {"DAGSTER_POSTGRES_URL"}


def test_terraform_is_valid_for_the_aws_provider(tmp_path):
    plugins = Path(program("tofu")).resolve().parent.parent / "plugins"
    if not (provider := next(plugins.glob("*/hashicorp/aws/*/*/terraform-provider-aws*"), None)):
        pytest.skip("the AWS provider is not installed; CONTRIBUTING.md says how to get it")
    for folder in ("deploy/terraform", "docker/setup"):
        own = shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars")
        shutil.copytree(ROOT / folder, folder, ignore=own)
    # In place of `tofu init`, which would ask a registry.
    overrides = f'dev_overrides {{ "hashicorp/aws" = "{provider.parent}" }}'
    Path("tofurc").write_text(f"provider_installation {{\n{overrides}\n}}\n")
    environment = {
        "PATH": os.environ["PATH"],
        "TF_CLI_CONFIG_FILE": str(tmp_path / "tofurc"),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    tofu = ["tofu", "-chdir=deploy/terraform"]
    assert json.loads(run(*tofu, "validate", "-json", env=environment))["valid"]
    assert "2 passed, 0 failed" in run(*tofu, "test", "-no-color", env=environment)
