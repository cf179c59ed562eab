import traceback

import pytest

import odvs


def test_an_argument_outranks_the_environment_which_outranks_the_env_file(
    write, monkeypatch, tmp_path
):
    write(".env", "\ufeffODVS_MEMORY_LIMIT=2GB\r\nODVS_ICEBERG_DB=filed\r\nOTHER=1\r\n")
    monkeypatch.setenv("ODVS_ICEBERG_DB", "exported")
    settings = odvs.open("given").settings
    assert (settings.home, settings.iceberg_db) == (tmp_path / "given", "exported")
    assert settings.memory_limit == 2_000_000_000


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ODVS_MEMORY_LIMIT", "lots", "ODVS_MEMORY_LIMIT is not valid"),
        ("ODVS_HOME", "a#b", "without #"),
        ("ODVS_ENV", "prod", "^ODVS_ENV is not valid"),
        ("ODVS_S3_BUCKET", "My_Bucket", "small letters"),
        ("ODVS_S3_BUCKET", "ab", "3 to 63"),
        ("ODVS_S3_BUCKET", "a..b", "^ODVS_S3_BUCKET"),
        ("ODVS_S3_BUCKET", "bucket/a#b", "prefix"),
        ("ODVS_S3_BUCKET", "bucket/../other", "prefix"),
        ("S3_ENDPOINT_URL", "127.0.0.1:9000", "^S3_ENDPOINT_URL .* http://HOST"),
        ("S3_ENDPOINT_URL", "http://me:secret@127.0.0.1", "user or password"),
        ("AWS_SESSION_TOKEN", "secret\n", "^AWS_SESSION_TOKEN .* line break"),
        ("ODVS_CATALOG_TOKEN", "secret\n", "line break"),
        ("ODVS_CATALOG_URI", "mysql://me:secret@127.0.0.1/db", "postgresql://.* REST"),
        ("ODVS_CATALOG_URI", "sqlite://", "sqlite:///FILE"),
        ("ODVS_CATALOG_URI", "https://me:secret@127.0.0.1", "user or password"),
        ("ODVS_CATALOG_URI", "postgresql://me:a@secret@127.0.0.1/db", "%40"),
        ("ODVS_CATALOG_URI", "postgresql://me:1/secret@127.0.0.1/db", "%2F"),
        ("ODVS_REGISTRY_URI", "postgres://me:secret/db", "^ODVS_REGISTRY_URI .* port"),
        ("ODVS_REGISTRY_URI", "http://127.0.0.1", "postgresql://"),
    ],
)
def test_an_unusable_setting_is_refused_by_name(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(odvs.InputError, match=message) as refusal:
        odvs.open()
    assert "secret" not in "".join(traceback.format_exception(refusal.value))


def test_keys_given_as_arguments_replace_those_of_the_environment_with_their_token(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "exported")
    assert odvs.open().settings.aws_session_token.get_secret_value() == "exported"
    settings = odvs.open(aws_access_key_id="id", aws_secret_access_key="given").settings
    assert (settings.aws_access_key_id, settings.aws_session_token) == ("id", None)
    assert settings.aws_secret_access_key.get_secret_value() == "given"


SECRETS = {
    "AWS_SECRET_ACCESS_KEY": "{}",
    "ODVS_CATALOG_TOKEN": "{}",
    "ODVS_CATALOG_CREDENTIAL": "me:{}",
    "ODVS_CATALOG_URI": "postgresql://postgres:{}@127.0.0.1/postgres",
    "ODVS_REGISTRY_URI": "postgres://127.0.0.1/db?user=me&password={}",
}


@pytest.mark.parametrize("name", SECRETS)
@pytest.mark.parametrize("password", ["minioadmin", "postgres"])
def test_production_alone_refuses_a_default_password(monkeypatch, name, password):
    monkeypatch.setenv(name, SECRETS[name].format(password))
    odvs.open()
    with pytest.raises(odvs.InputError, match=f"^{name} holds a default"):
        odvs.open(env="production")


def test_production_takes_passwords_of_ones_own_and_shows_none(monkeypatch):
    for name, form in SECRETS.items():
        monkeypatch.setenv(name, form.format("xq7-own"))
    store = odvs.open(env="production")
    assert "xq7" not in f"{store!r} {store.settings!r} {store.settings}"


def test_every_public_name_loads():
    assert [getattr(odvs, name).__name__ for name in odvs.__all__] == odvs.__all__


def test_an_open_store_keeps_its_relative_databases_when_the_folder_changes(monkeypatch, tmp_path):
    store = odvs.open(catalog_uri="sqlite:///tables.db", registry_uri="sqlite:///entries.db")
    store.dataset("t").commit([{"n": 1}], description="Counts")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)

    store.dataset("t").commit([{"n": 2}])

    assert (len(store.log("t")), store.info("t").description) == (2, "Counts")
    assert list(elsewhere.iterdir()) == []
