"""Archives, folders and other programs' formats, and the types that they declare."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import zipfile

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from click.testing import CliRunner
from log_files import CODED, CSV, LOG, assert_same, by_site, fit, fitted, pandas, refusal, saved

import hftd
from hftd.cli import app

CLEAN = fit(LOG)


def zipped(**members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


def as_r_writes(separator):
    numbered = LOG.select(pl.int_range(1, pl.len() + 1).cast(pl.String), pl.all())
    return numbered.write_csv(separator=separator, quote_style="non_numeric").split(separator, 1)[1]


def with_notes(*notes, separator="\t"):
    column = pl.Series(["ok"] * len(LOG)).scatter([3, 4, 40][: len(notes)], notes)
    return LOG.with_columns(note=column).write_csv(separator=separator, quote_style="never")


WRITERS = {
    "zip": lambda path: path.write_bytes(
        zipped(**{"a/log.csv": CSV, "__MACOSX/._log.csv": "", "README.txt": "?"})
    ),
    "Parquet in gzip in zip": lambda path: path.write_bytes(
        zipped(log=gzip.compress(pandas().to_parquet()))
    ),
    "bzip2": lambda path: path.write_bytes(bz2.compress(CSV.encode())),
    "xz": lambda path: path.write_bytes(lzma.compress(CSV.encode())),
    "Arrow": lambda path: pandas().to_feather(path),
    "Arrow stream": LOG.write_ipc_stream,
    "Stata 114": lambda path: pandas().to_stata(path, version=114),
    "Stata 118": lambda path: pandas().to_stata(path, version=118),
    "SPSS": lambda path: pyreadstat.write_sav(pandas(), path),
    "SAS transport": lambda path: pyreadstat.write_xport(pandas(), path),
    "R with tabs": lambda path: path.write_text(as_r_writes("\t")),
    "R with spaces": lambda path: path.write_text(as_r_writes(" ")),
    "R with commas": lambda path: path.write_text(as_r_writes(",")),
    "ditto marks": lambda path: path.write_text(with_notes('"', '"')),
    "ditto marks side by side": lambda path: path.write_text(
        LOG.select(pl.lit('"').alias("a"), pl.lit('"').alias("b"), pl.all()).write_csv(
            separator="\t", quote_style="never"
        )
    ),
    "ditto marks in ragged rows": lambda path: path.write_text(
        with_notes('"', '"').replace("\tok", "")
    ),
    "a note over two lines": lambda path: path.write_text(with_notes('"a\nb"')),
    "three stray quotes": lambda path: path.write_text(with_notes('"so', 'to say"', '"')),
    "stray quotes between commas": lambda path: path.write_text(
        with_notes('"a', 'b"', separator=",")
    ),
    "a long note": lambda path: path.write_text(with_notes("x" * 200_000, '5" pipe')),
    "an index": lambda path: pandas().set_index(["site", "episode"]).to_parquet(path),
    "types of pandas": lambda path: (
        pandas()
        .assign(a=pd.Period("2024"), b=pd.Interval(0, 1), c=[[1]] * len(LOG))
        .to_parquet(path)
    ),
    "keys of several types": lambda path: path.write_text(
        json.dumps(
            [
                row | {"note": [[1], {"a": 1}, "b", np.nan][row["step"] % 4]}
                for row in LOG.to_dicts()
            ]
        )
    ),
}


@pytest.mark.parametrize("container", WRITERS)
def test_each_container_gives_the_clean_result_in_a_fit_and_a_prediction(
    tmp_path, container, capfd
):
    path = tmp_path / "log"
    WRITERS[container](path)
    assert_same(fit(path), CLEAN)
    predicted = CLEAN.predict(path)
    assert predicted.values == pytest.approx(CLEAN.predict(LOG).values)
    assert pl.read_csv(predicted.to_csv(), infer_schema=False).height == len(LOG)
    assert hftd.inspect(path).column("x").read_as == ["numbers"]
    assert capfd.readouterr().err == ""


def test_row_names_without_quotes_must_count_the_rows(tmp_path):
    text = as_r_writes("\t").replace('"', "")
    assert_same(fit(saved(tmp_path, text)), CLEAN)
    assert "Add the missing heading" in refusal(saved(tmp_path, text.replace("\n1\t", "\n999\t")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped(**{"a.csv": CSV, "b.csv": CSV}), "holds 2 files, not one table: a.csv, b.csv"),
        (zipped(**{"a.csv": CSV})[:-40], "damaged or cut short"),
        (pickle.dumps(CSV), "is a pickle"),
        (b"<stata_dta><header>", "cannot be read as a file of Stata"),
        (b"ARROW1\0\0 and no more", "damaged or cut short"),
        (zipped(mimetype="?"), "cannot be read as a spreadsheet"),
        (CSV.replace(",", "  "), "spaces|one space"),
        (with_notes("x" * 200_000, "a\tb"), "row 6 has 10 cells"),
        (CSV.replace("ward", "палата").replace("é", "").encode("cp1251"), "give --encoding"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_names_the_cause(tmp_path, content, message):
    with pytest.raises(hftd.InputError, match=message):
        fit(saved(tmp_path, content))


def test_cyrillic_that_was_taken_for_western_text_is_refused(tmp_path):
    path = saved(tmp_path, CSV.replace("café", "кафе").encode("cp1251"))
    assert "Name the file's --encoding" in refusal(path)
    assert_same(fit(path, encoding="cp1251"), CLEAN)


@pytest.mark.parametrize("writer", ["pandas", "CSV"])
def test_a_folder_of_parts_has_its_partition_columns(tmp_path, writer):
    log = LOG.with_columns(pl.col("site").replace({"west": "far west/coast"})).sort("site", "flag")
    if writer == "pandas":
        pandas(log).to_parquet(tmp_path, partition_cols=["site", "flag"])
    else:
        for (site, flag), rows in log.partition_by("site", "flag", as_dict=True).items():
            (folder := tmp_path / f"site={site.replace('/', '%2F')}/flag={flag}").mkdir(
                parents=True
            )
            rows.drop("site", "flag").write_csv(folder / "part-0.csv")
    (tmp_path / "_SUCCESS").touch()
    result = fit(tmp_path)
    assert_same(result, CLEAN)
    assert result.sites[0].name == "far west/coast"
    assert sorted(result.predict(tmp_path).values) == pytest.approx(
        sorted(CLEAN.predict(log).values)
    )
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(hftd.InputError, match="may hold outdated rows"):
        fit(tmp_path)


def test_a_folder_of_other_files_is_not_taken_for_one_table(tmp_path):
    by_site(tmp_path)
    with pytest.raises(hftd.InputError, match=r"it holds north\.csv\. Name the files"):
        fit(tmp_path)


def test_empty_shards(tmp_path):
    LOG.clear().write_parquet(tmp_path / "none.parquet")
    files = [
        *by_site(tmp_path),
        tmp_path / "none.parquet",
        saved(tmp_path, LOG.clear().write_csv()),
    ]
    assert fitted(files) == fitted(LOG)
    assert_same(fit(files, site=None), CLEAN, "none.parquet: it has no rows")
    assert_same(fit([LOG, saved(tmp_path, "")]), CLEAN, "log.csv: it has no rows")


@pytest.mark.parametrize("form", ["frame", "parquet", "feather", "Stata", "SPSS"])
def test_a_declared_category_of_numbers_is_a_category(tmp_path, form):
    data = tmp_path / "log"
    frame = pandas(CODED).astype({"ward": "category", "done": "category"})
    labels = {"ward": {0: "b", 1: "c", 2: "café"}, "done": {0: "alive", 1: "dead"}, "x": {99: "?"}}
    if form == "frame":
        data = frame
    elif form == "Stata":
        pyreadstat.write_dta(pandas(CODED), data, variable_value_labels=labels)
    elif form == "SPSS":
        pyreadstat.write_sav(pandas(CODED), data, variable_value_labels=labels)
    else:
        getattr(frame, f"to_{form}")(data)
    result = fit(data)
    assert_same(result, CLEAN)
    assert {"ward=2", "ward=café"} & result.coefficients.keys()


def test_the_floats_of_stata_are_known_as_such(tmp_path):
    doses = CODED.with_columns(pl.col("ward") / 10)
    pandas(doses.filter(site="west")).astype({"ward": "f4"}).to_stata(tmp_path / "west")
    result = fit([doses.filter(pl.col("site") != "west"), tmp_path / "west"], categorical=["ward"])
    assert_same(result, CLEAN)


def test_an_index_holds_columns(tmp_path):
    assert_same(fit(pandas().set_index(["site", "episode", "step"])), CLEAN)
    counted = pandas().drop(columns="step").rename_axis("step")
    counted.to_parquet(tmp_path / "log")
    for data in (counted, tmp_path / "log"):
        assert_same(fit(data), CLEAN)


def test_long_ids_of_pandas_with_a_gap_are_not_rounded():
    frame = pandas(CODED).astype({"ward": "Int64"})
    frame["ward"] += 2**60
    frame.loc[4, "ward"] = None
    levels = fit(frame, categorical=["ward"], missing="impute").model.design.levels["ward"]
    assert {str(2**60 + code) for code in range(3)} < set(levels)


@pytest.mark.parametrize("quote", ["", '"'])
def test_commas_and_colons_in_column_names(tmp_path, quote):
    path = saved(tmp_path, LOG.rename({"x": "Weight, kg", "flag": "seen:today"}).write_csv())
    weight, seen = (f"{quote}{name}{quote}" for name in ("Weight, kg", "seen:today"))
    roles = "--site site --episode episode --order step --reward reward --terminal done --gamma 0.9"
    roles += " --method lstd"
    terms = ["--features", f"ward,{weight},{seen}", "--interactions", f"{weight}:{seen}"]
    done = CliRunner().invoke(
        app, ["fit", str(path), *roles.split(), *terms, "--out", str(tmp_path / "out")]
    )
    assert done.exit_code == 0, done.exception
    assert_same(hftd.load(tmp_path / "out"), fit(LOG, interactions=[["x", "flag"]]))


def minari_folder(folder, monkeypatch, space, episodes):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder))
    buffers = [
        EpisodeBuffer(
            id=index,
            observations=np.array(seen, space.dtype).reshape(-1, *space.shape),
            actions=[index % 2],
            rewards=[reward],
            terminations=[ended],
            truncations=[not ended],
            infos={},
        )
        for index, (seen, reward, ended) in enumerate(episodes)
    ]
    spaces = {"observation_space": space, "action_space": gymnasium.spaces.Discrete(2)}
    minari.create_dataset_from_buffers("tiny-v0", buffers, **spaces)
    return folder / "tiny-v0"


MINARI = {
    "episode": "episode",
    "order": "step",
    "reward": "reward",
    "terminal": "terminal",
    "gamma": 0.5,
}


@pytest.mark.filterwarnings("ignore")
def test_a_minari_data_set(tmp_path, monkeypatch):
    episodes = [([0, 1], 1.0, False), ([1, 0], 8.0, True)]
    folder = minari_folder(tmp_path, monkeypatch, gymnasium.spaces.Box(0, 1, (1,)), episodes)
    result = hftd.fit(folder, **MINARI, features=["obs_0"])
    assert result.coefficients == pytest.approx({"intercept": 5, "obs_0": 3})


@pytest.mark.filterwarnings("ignore")
def test_a_minari_data_set_gives_its_actions(tmp_path, monkeypatch):
    episodes = [([0, 0], reward, True) for reward in (1.0, 8.0, 3.0, 6.0)] + [([0, 0], 0.0, False)]
    folder = minari_folder(tmp_path, monkeypatch, gymnasium.spaces.Discrete(1), episodes)
    options = {"features": ["obs"], "action": "action", "policy": {"second": "always:1"}}
    result = hftd.evaluate(folder, **MINARI, **options)
    assert result.actions == ["0", "1"]
    assert result.policies[0].value == pytest.approx(7)


@pytest.mark.filterwarnings("ignore")
def test_a_discrete_observation_is_a_category(tmp_path, monkeypatch):
    episodes = [([0, 0], 1.0, True), ([1, 0], 8.0, True), ([2, 0], 2.0, True)]
    folder = minari_folder(tmp_path, monkeypatch, gymnasium.spaces.Discrete(3), episodes)
    result = hftd.fit(folder, **MINARI, features=["obs"])
    assert result.coefficients == pytest.approx({"intercept": 1, "obs=1": 7, "obs=2": 1})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lacking", ["observation_space", "action_space", None])
def test_a_minari_folder_never_runs_its_entry_point(tmp_path, monkeypatch, lacking):
    import minari

    folder = minari_folder(tmp_path, monkeypatch, gymnasium.spaces.Discrete(2), [([0, 1], 1, True)])
    module = f"named_by_a_folder_{lacking}"
    (tmp_path / f"{module}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    metadata = json.loads((folder / "data/metadata.json").read_text())
    metadata["env_spec"] = gymnasium.envs.registration.EnvSpec("X-v0", f"{module}:make").to_json()
    metadata.pop(lacking, None)
    (folder / "data/metadata.json").write_text(json.dumps(metadata))
    if lacking:
        with pytest.raises(hftd.InputError, match=f"lacks its {lacking}"):
            hftd.inspect(folder)
    else:
        assert hftd.inspect(folder).files[0].rows == 1
    assert not (tmp_path / "ran").exists()
    if lacking:
        with pytest.raises(AttributeError):
            minari.MinariDataset(folder / "data")
        assert (tmp_path / "ran").exists()
