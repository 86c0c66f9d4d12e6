"""The compose file and the Kubernetes manifests, as their own tools read them."""

import json
import shutil

import pytest
import yaml
from kubernetes_validate import ValidationError, validate

from checks.programs import ROOT, run
from margrave_server.settings import ServerSettings

KUBERNETES = "1.33"
SETTINGS = {f"MARGRAVE_{name.upper()}" for name in ServerSettings.model_fields} - {
    "MARGRAVE_INSECURE"
}


@pytest.fixture(scope="module")
def services():
    command = ["docker-compose", "--profile", "scale", "config", "--format", "json"]
    return json.loads(run(*command, cwd=ROOT))["services"]


@pytest.fixture(scope="module")
def manifests(tmp_path_factory, secrets):
    folder = shutil.copytree(ROOT / "deploy/kubernetes", tmp_path_factory.mktemp("k8s") / "copy")
    shutil.copytree(secrets, folder / "secrets", dirs_exist_ok=True)
    return {each["kind"]: each for each in yaml.safe_load_all(run("kustomize", "build", folder))}


def test_compose_publishes_on_loopback_only(services):
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}


def test_compose_gives_servers_a_token_and_only_real_settings(services, secrets):
    for name in ("margrave", "replica"):
        variables = services[name]["environment"]
        assert {key for key in variables if key.startswith("MARGRAVE_")} <= SETTINGS
        assert "MARGRAVE_TOKEN_FILE" in variables
        mounted = tuple(volume["target"] for volume in services[name]["volumes"])
        for path in (value for value in variables.values() if value.startswith("/secrets/")):
            assert path.startswith(mounted)
            assert (secrets / path.removeprefix("/secrets/")).stat().st_size


def test_a_second_start_keeps_the_secrets(secrets):
    def contents():
        return {path: path.read_bytes() for path in secrets.rglob("*") if path.is_file()}

    before = contents()
    run(ROOT / "deploy/make-secrets.sh", secrets)
    assert contents() == before


def test_the_manifests_fit_the_kubernetes_schemas(manifests):
    assert manifests.keys() >= {"Deployment", "Service", "Secret", "NetworkPolicy"}
    for manifest in manifests.values():
        validate(manifest, KUBERNETES, strict=True)
    misspelt = {**manifests["Service"], "spec": {"clusterIp": "None"}}
    with pytest.raises(ValidationError):
        validate(misspelt, KUBERNETES, strict=True)


def test_the_pod_has_only_real_settings_and_every_secret_that_they_name(manifests):
    (container,) = manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each["value"] for each in container["env"]}
    assert variables.keys() <= SETTINGS
    named = {value for value in variables.values() if value.startswith("/secrets/")}
    assert named == {f"/secrets/{key}" for key in manifests["Secret"]["data"]}
