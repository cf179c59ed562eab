import pytest

import odvs


@pytest.fixture
def source(write):
    return write(
        "a.csv", "id,note\n" + "".join(f"{n},a long and steady note {n}\n" for n in range(2000))
    )


def test_each_codec_is_measured_on_the_sample(store, source):
    result = store.benchmark(source, sample_n=500)
    sizes = {codec.codec: codec.bytes for codec in result.codecs}
    assert result.sample_rows == 500
    assert list(sizes) == ["zstd", "snappy", "gzip", "none"]
    assert sizes["zstd"] < sizes["snappy"] < sizes["none"]
    assert sizes[result.recommendation] <= 1.1 * min(sizes.values())
    assert [c.ratio for c in result.codecs] == [
        round(result.raw_bytes / n, 3) for n in sizes.values()
    ]


def test_the_full_pipeline_runs_in_a_scratch_store_by_the_datasets_rules(store, source, write):
    store.ingest(source, "data", key=["id"], contract={"min_rows": 100})
    result = store.benchmark(source, dataset="data", codecs=["gzip"], full_pipeline=True)
    steps = ["ingest", "transform", "dedup", "validate", "benchmark", "commit", "read"]
    assert (list(result.step_seconds), result.recommendation) == (steps, "gzip")
    with pytest.raises(odvs.ContractError):
        store.benchmark(write("b.csv", "id,note\n1,x\n"), dataset="data", full_pipeline=True)
    assert len(store.log("data")) == 1
    assert not list((store.settings.home / "cache").iterdir())


def test_advice_does_not_change_the_codec_and_can_be_skipped(store, source):
    assert store.ingest(source, "a", compression="none").benchmark.recommendation != "none"
    assert store.info("a").rules["compression"] == "none"
    assert store.ingest(source, "b", skip_benchmark=True).benchmark is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codecs": ["lzma"]}, "no codec"),
        ({"sample_n": 0}, "at least one"),
        ({"key": ["id"]}, "no option key"),
    ],
)
def test_wrong_options_are_refused(store, source, options, message):
    with pytest.raises(odvs.InputError, match=message):
        store.benchmark(source, **options)


def test_the_flags_that_an_error_advises_are_taken_and_overrule_the_datasets(store, cli, tmp_path):
    (source := tmp_path / "a.csv").write_bytes("Menu\nitem,n\ncafé,1\ntea,2\n".encode("cp1252"))
    assert "--encoding" in cli("benchmark", "--source", source).err
    (tmp_path / "b.csv").write_text("tea,2\n")
    store.ingest(tmp_path / "b.csv", "data", header=False)
    flags = "--dataset-name", "data", "--encoding", "cp1252", "--header-row", 2, "--json"
    assert cli("benchmark", "--source", source, *flags).json["sample_rows"] == 2
    assert store.info("data").rules["encoding"] is None
