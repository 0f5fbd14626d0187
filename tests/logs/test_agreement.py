"""Files and sites that spell one thing in two ways, or two things in nearly one."""

from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import SMALL_FIT
from log_files import CODED, LOG, assert_same, by_site, fit, new_warnings, refusal, saved, with_cell

import hftd
from hftd.logs.spellings import by_value

WARD = pl.col("ward")
AS_CATEGORY = {"categorical": ["ward"]}
SPELLINGS = {
    "zeros before": lambda number: number.cast(pl.String).str.zfill(3),
    "a float": lambda number: number.cast(pl.Float64),
    "a decimal": lambda number: number.cast(pl.Decimal(38, 9)),
    "three zeros": lambda number: pl.format("{}.000", number),
    "an exponent": lambda number: number.map_elements("{:.18e}".format, pl.String),
    "a plus": lambda number: pl.format("+{}", number),
}


def named(*names):
    return WARD.replace_strict(dict(enumerate(names)))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("column", ["episode", "site"])
def test_an_episode_goes_on_in_a_file_that_spells_its_ids_otherwise(tmp_path, spelling, column):
    log = LOG.with_columns(pl.col("site").rank("dense"))
    later = log.filter(pl.col("step") >= 2)
    later.with_columns(SPELLINGS[spelling](pl.col(column)).alias(column)).write_parquet(
        tmp_path / "feb"
    )
    files = [saved(tmp_path, log.filter(pl.col("step") < 2).write_csv()), tmp_path / "feb"]
    result = fit(files, holdout=0.3)
    clean = fit(log, holdout=0.3)
    assert_same(result, clean)
    assert result.holdout == clean.holdout


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_levels_groups_and_clusters_are_compared_by_value(tmp_path, spelling):
    options = AS_CATEGORY | {"by": ["flag"], "cluster": "episode", "holdout": "ward=1"}
    south = [SPELLINGS[spelling](pl.col(name)).alias(name) for name in ("ward", "flag", "episode")]
    result = fit(by_site(tmp_path, CODED, south=south), **options)
    clean = fit(CODED, **options)
    assert_same(result, clean)
    assert result.coefficients == pytest.approx(clean.coefficients)
    assert (result.groups, result.holdout) == (clean.groups, clean.holdout)
    predicted = result.predict(tmp_path / "south.csv").values
    assert predicted == pytest.approx(clean.predict(CODED.filter(site="south")).values)


def test_a_date_is_the_same_id_as_its_midnight():
    day = pl.date(2024, 1, pl.col("episode") + 1)
    early = LOG.filter(pl.col("step") < 2).with_columns(episode=day)
    late = LOG.filter(pl.col("step") >= 2).with_columns(episode=day.cast(pl.Datetime))
    assert_same(fit([early, late]), fit(LOG))


def test_a_sites_own_files_are_compared_too():
    late = CODED.filter(pl.col("step") >= 2)
    message = refusal({"jan": LOG.filter(pl.col("step") < 2), "feb": late}, **AS_CATEGORY)
    assert all(word in message for word in ("'ward' has '0'", "'jan'", "'feb'"))


def test_codes_keep_their_zeros_if_all_sites_write_them():
    result = fit(CODED.with_columns(named("007", "010", "1.50")), **AS_CATEGORY)
    assert {"ward=010", "ward=1.50"} < result.coefficients.keys()
    new = pl.DataFrame({"x": 50, "flag": 0, "ward": [1.5, 10]})
    written = new.with_columns(ward=pl.Series(["1.50", "010"]))
    assert list(result.predict(new).values) == list(result.predict(written).values)


@pytest.mark.parametrize("words", [("No", "Yes"), ("FALSE", "TRUE"), ("0", "1"), ("n", "y")])
def test_yes_and_no_in_any_words(tmp_path, words):
    log = LOG.with_columns(pl.col("flag").replace_strict({0: "N", 1: "Y"}))
    south = pl.col("flag").replace_strict(dict(zip("NY", words, strict=True)))
    result = fit(by_site(tmp_path, log, south=south), categorical=["flag"])
    assert_same(result, fit(LOG))
    assert "One level in 'flag'" in result.summary(full=True)


def test_letter_case_is_overlooked(tmp_path):
    result = fit(by_site(tmp_path, south=WARD.str.to_uppercase()))
    assert_same(result, fit(LOG))
    assert "One level in 'ward': 'B' = 'b'" in result.summary(full=True)
    assert result.predict(LOG).values == pytest.approx(fit(LOG).predict(LOG).values)
    typed = LOG.with_columns(LOG["ward"].scatter((LOG["ward"] == "café").arg_true()[0], "Café"))
    assert_same(fit(typed), fit(LOG))


@pytest.mark.parametrize(
    "codes", [("250.0", "250.00", "401.9"), ("1", "01", "2"), ("mM", "MM", "x")]
)
def test_codes_that_look_alike_in_one_file_need_an_option(tmp_path, codes):
    # The south has only one of the two, which must not be taken for the other.
    log = CODED.filter((pl.col("site") != "south") | (WARD != 0) | (pl.col("done") == 1))
    log = log.with_columns(ward=pl.when(site="south", ward=0).then(1).otherwise(WARD))
    files = by_site(tmp_path, log.with_columns(named(*codes)))
    assert "may be one level or several" in refusal(files, **AS_CATEGORY)
    result = fit(files, **AS_CATEGORY, as_written=["ward"])
    assert_same(result, fit(log, **AS_CATEGORY))
    assert sorted(result.model.design.levels["ward"]) == sorted(codes)


def test_a_float_appended_to_whole_numbers_is_the_same_level(tmp_path):
    path = saved(tmp_path, with_cell("ward", f"{CODED['ward'][4]}.0", CODED))
    assert_same(fit(path, **AS_CATEGORY), fit(CODED, **AS_CATEGORY))


def test_episodes_that_one_file_tells_apart_stay_apart():
    log = LOG.with_columns(episode=pl.format("1.{}", pl.col("episode") + 1))
    assert_same(fit(log), fit(LOG))
    assert "'1.1', '1.10' may be one ID or several" in refusal(log, order=None)
    assert_same(fit(log, order=None, as_written=["episode"]), fit(LOG))


def test_episodes_that_nearly_match_across_files_are_named(tmp_path):
    early = LOG.filter(pl.col("step") < 2).with_columns(episode=pl.format("P{}", "episode"))
    late = LOG.filter(pl.col("step") >= 2).with_columns(episode=pl.format("p0{}", "episode"))
    assert "'P0', 'p00' may be one episode or several" in refusal({"jan": early, "feb": late})


@pytest.mark.parametrize(
    ("usual", "south"),
    [
        (("0", "1", "2"), ("mild", "moderate", "severe")),
        (("mild", "severe", "unknown"), ("1", "2", "unknown")),
        (("male", "female", "unknown"), ("M", "F", "unknown")),
        (("mild", "moderate", "severe"), ("mild", "mod.", "severe")),
        (("smoker", "non-smoker", "ex"), ("smoker", "nonsmoker", "ex")),
        (("Zürich", "Bern", "Basel"), ("Zurich", "Bern", "Basel")),
        (("0", "1", "2"), ("1", "2", "3")),
    ],
)
def test_what_may_be_the_same_is_refused_with_the_column_and_the_sites(tmp_path, usual, south):
    changes = {"north": named(*usual), "south": named(*south), "west": named(*usual)}
    files = by_site(tmp_path, CODED, **changes)
    message = refusal(files, **AS_CATEGORY)
    assert message.startswith("'ward' has ")
    assert all(f"'{site}'" in message for site in changes)
    assert "--as-written ward" in message
    levels = fit(files, **AS_CATEGORY, as_written=["ward"]).model.design.levels["ward"]
    assert set(levels) == {*usual, *south}
    if "--recode at one site" not in message:
        recode = {"ward": dict(zip(south, usual, strict=True))}
        assert_same(fit(files, recode=recode, **AS_CATEGORY), fit(CODED, **AS_CATEGORY))


def test_wholly_different_words_are_different_levels_with_a_warning(tmp_path):
    english, german = named("mild", "moderate", "severe"), named("leicht", "mittel", "schwer")
    result = fit(by_site(tmp_path, CODED, north=english, south=german, west=english))
    assert "They count as different levels" in result.warnings[0]


def test_an_action_that_is_coded_in_a_workbook_and_labelled_in_json(tmp_path):
    log = LOG.with_columns(act=pl.col("flag").replace_strict({0: "wait", 1: "treat"}), p=0.5)
    log.filter(pl.col("site") != "south").write_ndjson(tmp_path / "a.jsonl")
    log.filter(site="south").with_columns(act=pl.col("flag") + 1).write_excel(tmp_path / "b.xlsx")
    files = [tmp_path / "a.jsonl", tmp_path / "b.xlsx"]
    options = SMALL_FIT | {"features": ["x"], "action": "act", "propensity": "p"}
    options |= {"policy": {"treat": "always:treat"}}
    with pytest.raises(hftd.InputError, match=r"'act' has '1', '2' at site 'south'.*--recode act="):
        hftd.evaluate(files, **options)
    result = hftd.evaluate(files, **options, recode={"act": {1: "wait", 2: "treat"}})
    assert result.policies[0].estimates == pytest.approx(
        hftd.evaluate(log, **options).policies[0].estimates
    )


def test_predictions_follow_the_recoding_and_refuse_other_codes():
    recode = {"ward": {0: "b", 1: "c", 2: "café"}}
    expected = fit(LOG, ridge=1).predict(LOG).values
    assert fit(CODED, recode=recode, ridge=1).predict(CODED).values == pytest.approx(expected)
    with pytest.raises(hftd.InputError, match=r"has '0', '1', '2', but the fit had.*--recode"):
        fit(LOG, ridge=1).predict(CODED)
    assert "has no column 'wards'" in refusal(CODED, recode={"wards": {0: "b"}})


@pytest.mark.parametrize(
    "ward",
    [
        pl.format("{} {}", "site", WARD),
        pl.col("site").replace({"north": "rural", "south": "urban", "west": "urban"}),
        pl.when(site="north", ward=2)
        .then(pl.lit("AB+"))
        .when(ward=2)
        .then(pl.lit("AB-"))
        .otherwise(WARD.cast(pl.String)),
        pl.when(site="west").then(WARD % 2).otherwise(WARD),
    ],
    ids=["each site's own", "of the site itself", "blood groups", "a level is lacking"],
)
def test_levels_that_differ_by_site_for_good_reason_get_no_warning(ward):
    log = pl.concat([CODED, CODED.with_columns(pl.col("site") + " coast")]).with_columns(ward=ward)
    assert "spell them alike" not in " ".join(fit(log, **AS_CATEGORY).warnings)


@given(st.decimals(-(10**20), 10**20, places=4), st.integers(0, 3), st.integers(0, 3))
def test_a_number_keeps_its_value_in_any_spelling(number, before, after):
    number = number if number == int(number) or abs(number) < 10**9 else Decimal(int(number))
    padded = f"{'-' * (number < 0)}{'0' * before}{abs(number):.4f}{'0' * after}"
    assert by_value(padded) == by_value(f"{number:f}")
    assert Decimal(by_value(padded)) == number


def test_a_forgotten_site_is_suggested():
    with pytest.raises(hftd.InputError, match=r"changes within episodes.*give --site 'site'"):
        fit(LOG, site=None)
    with pytest.raises(hftd.InputError, match="name their column in --site"):
        fit(LOG.rename({"site": "land"}), site=None)

    apart = LOG.with_columns(pl.col("episode") + 100 * pl.col("site").rank("dense"))
    clean = fit(apart.drop("site"), site=None)
    assert_same(fit(apart, site=None), clean)
    assert "give --site 'site'" in fit(apart, site=None).summary(full=True)
    months = {"jan": apart.filter(pl.col("step") < 2), "feb": apart.filter(pl.col("step") >= 2)}
    assert "each file counts as one site" in refusal(months, site=None)
    assert len(fit(months, site="").sites) == 2
    halves = {str(half): apart.filter(pl.col("episode") % 2 == half) for half in (0, 1)}
    assert fit(halves, site=None).start_value == pytest.approx(clean.start_value)
    moving = apart.with_columns(site=pl.col("step") % 2)
    assert "give --site ''" in refusal(moving, site=None)
    assert_same(fit(moving, site=""), clean)

    glued = {"site": None, "order": None, "terminal": None, "ends": "terminal"}
    assert "--site" in new_warnings(fit(LOG.rename({"site": "land"}), **glued), clean)
