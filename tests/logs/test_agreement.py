"""Files and sites that spell one thing in two ways, or two things in nearly one."""

from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_files import CODED, LOG, assert_same, by_site, fit, new_warnings, saved, with_cell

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
    result = fit({"jan": LOG.filter(pl.col("step") < 2), "feb": late}, **AS_CATEGORY)
    assert all(word in result.warnings[0] for word in ("'ward' has '0'", "'jan'", "'feb'"))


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


def test_letter_case_is_overlooked_with_a_warning(tmp_path):
    result = fit(by_site(tmp_path, south=WARD.str.to_uppercase()))
    assert_same(
        result, fit(LOG), "'b' at sites 'north', 'west' and 'B' at site 'south' count as one"
    )
    assert "'b' is taken to be 'B'" in result.predict(LOG).warnings[0]


@pytest.mark.parametrize(
    "codes", [("250.0", "250.00", "401.9"), ("1", "01", "2"), ("mM", "MM", "x")]
)
def test_codes_that_one_file_tells_apart_stay_apart_everywhere(tmp_path, codes):
    # The south has only one of the two, which must not be taken for the other.
    log = CODED.filter((pl.col("site") != "south") | (WARD != 0) | (pl.col("done") == 1))
    log = log.with_columns(ward=pl.when(site="south", ward=0).then(1).otherwise(WARD))
    result = fit(by_site(tmp_path, log.with_columns(named(*codes))), **AS_CATEGORY)
    assert_same(result, fit(log, **AS_CATEGORY), "count as different levels")
    assert sorted(result.model.design.levels["ward"]) == sorted(codes)


def test_a_float_appended_to_whole_numbers_is_the_same_level(tmp_path):
    path = saved(tmp_path, with_cell("ward", f"{CODED['ward'][4]}.0", CODED))
    assert_same(fit(path, **AS_CATEGORY), fit(CODED, **AS_CATEGORY), "count as one level")


def test_episodes_that_one_file_tells_apart_stay_apart():
    log = LOG.with_columns(episode=pl.format("1.{}", pl.col("episode") + 1))
    assert_same(fit(log), fit(LOG), "'1.1', '1.10' count as different IDs")


def test_episodes_that_nearly_match_across_files_are_named(tmp_path):
    early = LOG.filter(pl.col("step") < 2).with_columns(episode=pl.format("P{}", "episode"))
    late = LOG.filter(pl.col("step") >= 2).with_columns(episode=pl.format("p0{}", "episode"))
    result = fit({"jan": early, "feb": late})
    assert "column 'episode': 'P0', 'p00' count as different episodes" in result.warnings[0]


@pytest.mark.parametrize(
    ("usual", "south"),
    [
        (("0", "1", "2"), ("mild", "moderate", "severe")),
        (("mild", "moderate", "severe"), ("leicht", "mittel", "schwer")),
        (("male", "female", "unknown"), ("M", "F", "unknown")),
        (("mild", "moderate", "severe"), ("mild", "mod.", "severe")),
        (("smoker", "non-smoker", "ex"), ("smoker", "nonsmoker", "ex")),
        (("Zürich", "Bern", "Basel"), ("Zurich", "Bern", "Basel")),
        (("0", "1", "2"), ("1", "2", "3")),
    ],
)
def test_what_may_be_the_same_gets_a_warning_with_the_column_and_the_sites(tmp_path, usual, south):
    changes = {"north": named(*usual), "south": named(*south), "west": named(*usual)}
    warning = fit(by_site(tmp_path, CODED, **changes), **AS_CATEGORY).warnings[0]
    assert warning.startswith("'ward' has ")
    assert all(f"'{site}'" in warning for site in changes)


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
    with pytest.raises(hftd.InputError, match=r"(?s)is repeated.*give --site 'site'"):
        fit(LOG, site=None)
    with pytest.raises(hftd.InputError, match="name their column in --site"):
        fit(LOG.rename({"site": "land"}), site=None)

    apart = LOG.with_columns(pl.col("episode") + 100 * pl.col("site").rank("dense"))
    clean = fit(apart.drop("site"), site=None)
    assert_same(fit(apart, site=None), clean)
    assert "give --site 'site'" in fit(apart, site=None).summary(full=True)
    months = {"jan": apart.filter(pl.col("step") < 2), "feb": apart.filter(pl.col("step") >= 2)}
    assert "each file counts as one site" in fit(months, site=None).warnings[0]

    glued = {"site": None, "order": None, "terminal": None, "ends": "terminal"}
    assert "--site" in new_warnings(fit(LOG.rename({"site": "land"}), **glued), clean)
