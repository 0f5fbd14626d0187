"""Dates, zones, times of day and durations, and orders that contradict their file."""

import datetime
import re
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_files import LOG, assert_same, fit, refusal, saved

import hftd
from hftd.logs.buckets import sorting_order

CLEAN = fit(LOG)
ENDS = {"terminal": None, "ends": "terminal"}
NEW_YEAR = datetime.datetime(2023, 11, 30)
# Europe's and America's clocks go back soon after.
AUTUMN = {
    "Europe/Berlin": datetime.datetime(2024, 10, 27, 0, 10, tzinfo=datetime.UTC),
    "America/Chicago": datetime.datetime(2024, 11, 3, 6, 10, tzinfo=datetime.UTC),
    "Europe/Dublin": datetime.datetime(2024, 10, 27, 0, 10, tzinfo=datetime.UTC),
}


def moments(start=NEW_YEAR, zone=None, **each):
    times = [start + step * datetime.timedelta(**each or {"days": 19}) for step in LOG["step"]]
    return [time.astimezone(ZoneInfo(zone)) for time in times] if zone else times


def written(times, pattern):
    return LOG.with_columns(step=pl.Series([time.strftime(pattern) for time in times]))


def shuffled(log):
    return log.sample(fraction=1, shuffle=True, seed=0)


def test_years_of_two_digits():
    assert_same(fit(written(moments(), "%d/%m/%y")), CLEAN)
    year_first = written(moments(), "%y-%m-%d")
    for log in (year_first, shuffled(year_first), shuffled(written(moments(), "%d/%m/%y"))):
        assert "the year may come first or last. Give --date-format" in refusal(log, **ENDS)
    assert_same(fit(shuffled(year_first), date_format="%y-%m-%d"), CLEAN)
    sixties = shuffled(written(moments(datetime.datetime(1969, 11, 30)), "%d-%b-%y"))
    assert "of this century or the last" in refusal(sixties, **ENDS)


@pytest.mark.parametrize("pattern", ["%y-%m-%d", "%d/%m/%Y", "%m%d%Y", "%d%m%y"])
def test_dates_whose_readings_sort_each_episode_alike_are_just_read(pattern):
    # Each episode lies within a month of its own, so only the episodes' own order is in doubt.
    days = zip(LOG["episode"], LOG["step"], strict=True)
    times = [datetime.datetime(2020 + each % 3, 1 + each % 12, 1 + step) for each, step in days]
    assert_same(fit(shuffled(written(times, pattern))), CLEAN)


def test_dates_that_each_file_sorts_alike_may_not_across_files(tmp_path):
    times = moments(datetime.datetime(2023, 12, 30), days=1)
    log = written(times, "%m%d%Y").with_columns(pl.col("step").cast(int))
    log.filter(LOG["step"] < 2).write_ipc(tmp_path / "december")
    log.filter(LOG["step"] >= 2).write_ipc(tmp_path / "january")
    files = [tmp_path / "december", tmp_path / "january"]
    assert "may be dates" in refusal(files, **ENDS)
    assert_same(fit(files, date_format="%m%d%Y"), CLEAN)


def test_dates_as_numbers_in_a_holdout_and_as_the_stop_of_a_period():
    log = LOG.with_columns(day=pl.col("episode") % 2 * -11_289_999 + 12_302_023)
    assert "the --holdout is unclear" in refusal(log, holdout="day>2000000")
    plain = fit(log, holdout="day>2000000", date_format="")
    assert plain.holdout == fit(log, holdout="day<2024-01-01", date_format="%m%d%Y").holdout
    periods = pl.DataFrame({"left": [20240131, 20240201, 20240315], "done": 1})
    with pytest.raises(hftd.InputError, match="'left' holds dates, so say when each period"):
        hftd.fit(periods, stop="left", terminal="done", rate=1, gamma=1)


@pytest.mark.parametrize("pattern", ["%m%d%Y", "%d%m%Y", "%d%m%y"])
@pytest.mark.parametrize("stored_as", [pl.Int64, pl.Float64, pl.String])
def test_dates_stored_as_numbers(pattern, stored_as):
    log = shuffled(written(moments(), pattern)).with_columns(
        pl.col("step").cast(int).cast(stored_as)
    )
    assert_same(fit(log, date_format=pattern), CLEAN)
    assert "may be dates. If they are, give --date-format" in refusal(log, **ENDS)


def test_a_date_format_leaves_a_counter_alone():
    log = LOG.with_columns(day=pl.format("{}/01/2024", pl.col("episode") + 1))
    result = fit(log, date_format="%d/%m/%Y", holdout="day>2024-01-08")
    assert result.holdout == fit(LOG, holdout="episode>7").holdout
    with pytest.raises(hftd.InputError, match="cannot be compared with 'episode', which holds num"):
        fit(log, holdout="episode>2024-01-08")
    assert "the --holdout is unclear" in refusal(log, holdout="day>2024-01-08")


@pytest.mark.parametrize("pattern", ["%d%b%Y", "%d%b%Y:%H:%M:%S", "%Y%m%d"])
def test_the_dates_of_sas_and_stata(pattern):
    log = written(moments(), pattern).with_columns(pl.col("step").str.to_uppercase())
    assert_same(fit(shuffled(log)), CLEAN)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago"])
@pytest.mark.parametrize(
    ("pattern", "is_given"),
    [("%Y-%m-%d %H:%M:%S %Z", False), ("%a %b %d %H:%M:%S %Z %Y", True), ("%FT%T%z[ZONE]", False)],
)
def test_zones_put_a_clock_change_in_order(zone, pattern, is_given):
    log = shuffled(written(moments(AUTUMN[zone], zone, minutes=25), pattern.replace("ZONE", zone)))
    assert_same(fit(log, date_format=pattern if is_given else None), CLEAN)


def test_zones_that_cannot_be_told():
    zone = "Europe/Dublin"
    times = moments(AUTUMN[zone], zone, minutes=25)
    with pytest.raises(hftd.InputError, match="time zone, 'IST', whose offset cannot be told"):
        fit(written(times, "%F %T %Z"))
    with pytest.raises(hftd.InputError, match="the clocks changed then"):
        fit(written(times, f"%F %T {zone}"))
    assert_same(fit(shuffled(written(moments(), "%F %T IST"))), CLEAN)
    assert_same(fit(shuffled(written(moments(), f"%F %T {zone}"))), CLEAN)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago"])
@pytest.mark.parametrize("minutes", [25, 60])
def test_a_clock_change_without_zones_is_refused(zone, minutes):
    log = written(moments(AUTUMN[zone], zone, minutes=minutes), "%F %T")
    for data in (log, shuffled(log), log.with_columns(pl.col("step").str.to_datetime())):
        assert "the clocks went back in this hour" in refusal(data, **ENDS)
    assert "the clocks changed then" in refusal(log, time_zone=zone)
    assert_same(fit(log, order=None), CLEAN)


def test_the_same_hour_in_utc_is_read_if_the_file_or_the_option_bears_it_out():
    log = written(moments(AUTUMN["Europe/Berlin"], minutes=25), "%F %T")
    assert_same(fit(log), CLEAN)
    assert_same(fit(log.reverse()), CLEAN)
    assert_same(fit(shuffled(log), time_zone="UTC"), CLEAN)


def test_times_of_which_only_some_have_a_zone():
    def mixed(**each):
        log = written(moments(**each), "%F %T")
        return log.with_columns(pl.col("step") + pl.Series(["", "+09:00"] * len(LOG))[: len(LOG)])

    assert_same(fit(mixed(days=2)), CLEAN)
    assert "Give --time-zone" in refusal(mixed(hours=1))
    assert_same(fit(mixed(hours=1), time_zone="Asia/Tokyo"), CLEAN)


@pytest.mark.parametrize(
    "arranged", [lambda log: log, shuffled, lambda log: log.sort("site", "episode", "step")]
)
def test_times_of_day_that_pass_midnight(arranged):
    times = moments(datetime.datetime(2024, 1, 1, 22, 30), hours=1)
    typed = LOG.with_columns(step=pl.Series(times).dt.time())
    for log in (written(times, "%H:%M"), written(times, "%I:%M %p"), typed):
        assert "may pass midnight" in refusal(arranged(log), **ENDS)
        assert_same(fit(arranged(log), day_starts="12:00"), CLEAN)


def test_a_night_with_no_long_gap_is_refused_and_a_day_is_read():
    night = pl.DataFrame({"at": ["20:00", "04:00", "12:00"], "episode": 1, "reward": [1, 0, 0]})
    options = {
        "episode": "episode",
        "order": "at",
        "reward": "reward",
        "gamma": 0.5,
        "horizon": 3,
        **ENDS,
    }
    with pytest.raises(hftd.InputError, match="may pass midnight"):
        hftd.fit(night, **options)
    assert hftd.fit(night, **options, day_starts="18:00").mean_return == 1
    assert hftd.fit(night, **options, day_starts="00:00").mean_return == 0.25
    as_numbers = night.with_columns(at=pl.Series([2230, 2330, 30]))
    with pytest.raises(hftd.InputError, match="may be times of day that pass midnight"):
        hftd.fit(as_numbers, **options)
    assert hftd.fit(as_numbers, **options, date_format="%H%M", day_starts="12:00").mean_return == 1
    with pytest.raises(hftd.InputError, match="or a change of the clocks"):
        hftd.fit(night.with_columns(at=pl.Series(["02:30", "02:10", "03:00"])), **options)
    day = written(moments(datetime.datetime(2024, 1, 1, 8), minutes=45), "%H:%M")
    assert_same(fit(shuffled(day)), CLEAN)


@pytest.mark.parametrize("newest_first", [False, True])
def test_one_row_out_of_sequence_is_named(newest_first):
    row = int((LOG["step"] == 2).arg_true()[0])
    log = LOG.with_columns(LOG["step"].scatter(row, -1))
    warning = fit(log.reverse() if newest_first else log, **ENDS).warnings[0]
    named = int(re.search(r"row (\d+): the rows are mostly in sequence", warning)[1])
    assert (len(LOG) - named if newest_first else named - 1) in range(row - 2, row + 1)


@pytest.mark.parametrize(
    "log",
    [
        LOG.reverse(),
        LOG.sort("step"),
        shuffled(LOG),
        shuffled(LOG).sort("site", "episode", maintain_order=True),
    ],
)
def test_rows_in_no_particular_order_get_no_warning(log):
    assert_same(fit(log), CLEAN)


@pytest.mark.parametrize("pattern", ["{}:00:00", "{} days 01:00:00", " 17000000000000000{} "])
def test_elapsed_times_as_text(pattern):
    log = LOG.with_columns(
        step=pl.format(pattern, (pl.col("step") * 9).cast(pl.String).str.zfill(2))
    )
    assert_same(fit(shuffled(log)), CLEAN)


def test_files_that_count_time_differently():
    def split(early, late):
        return {"jan": early.filter(LOG["step"] < 2), "feb": late.filter(LOG["step"] >= 2)}

    dates = LOG.with_columns(step=pl.Series(moments()))
    assert_same(fit(split(written(moments(), "%d.%m.%Y"), dates)), CLEAN)
    with pytest.raises(hftd.InputError, match=r"as numbers in the one and as dates in the other"):
        fit(split(dates, written(moments(), "%Y%m%d")))
    zoned = dates.with_columns(pl.col("step").dt.replace_time_zone("Asia/Tokyo"))
    assert_same(fit(split(dates, zoned)), CLEAN)
    hourly = LOG.with_columns(step=pl.Series(moments(hours=1)))
    zoned = hourly.with_columns(pl.col("step").dt.replace_time_zone("Asia/Tokyo"))
    assert "Give --time-zone" in refusal(split(hourly, zoned))
    assert_same(fit(split(hourly, zoned), time_zone="Asia/Tokyo"), CLEAN)
    elapsed = [
        LOG.with_columns(step=pl.duration(days="step", time_unit=unit)) for unit in ("ns", "ms")
    ]
    assert_same(fit(split(*elapsed)), CLEAN)


DAYS = LOG.with_columns(days=pl.col("flag") + 0.5)
SPANS = DAYS.with_columns(days=pl.duration(hours=pl.col("days") * 24))
PANDAS = pd.DataFrame(SPANS.to_dict(as_series=False))


@pytest.mark.parametrize("kind", ["Polars", "pandas", "Excel", "CSV of pandas", "CSV of R"])
def test_durations_are_counted_in_the_given_unit(tmp_path, kind):
    data = {"Polars": SPANS, "pandas": PANDAS}.get(kind, tmp_path / "log")
    if kind == "Excel":
        DAYS.write_excel(data := tmp_path / "log.xlsx", column_formats={"days": "[h]:mm"})
    elif kind == "CSV of pandas":
        PANDAS.to_csv(data)
    elif kind == "CSV of R":
        saved(tmp_path, DAYS.with_columns(days=pl.format("{} days", "days")).write_csv(), "log")
    assert_same(fit(data, duration="days", time_unit="days"), fit(DAYS, duration="days"))
    assert "--time-unit" in refusal(data, duration="days")
    # Undiscounted, no unit changes a value.
    assert_same(fit(data, duration="days", gamma=1), fit(DAYS, duration="days", gamma=1))


def test_durations_in_text_as_a_feature():
    written = DAYS.with_columns(days=pl.format("{} days", "days"))
    assert "--time-unit days, or list it in --categorical" in refusal(written, features=["days"])
    result = fit(written, features=["days"], time_unit="days")
    assert result.coefficients == fit(DAYS, features=["days"]).coefficients
    assert list(result.predict(written).values) == list(result.predict(DAYS).values)


def test_predictions_count_durations_as_the_fit_did():
    result = fit(SPANS, features=["days"], time_unit="days")
    assert list(result.predict(SPANS).values) == list(result.predict(DAYS).values)
    with pytest.raises(hftd.InputError, match="--time-unit"):
        fit(DAYS, features=["days"]).predict(SPANS)


KEYS = {
    "site": st.sampled_from([["b", "a", "é"], [3, -1, 2**40]]),
    "episode": st.sampled_from([[2, 1], [-(2**63), 0, 2**63 - 1], ["10", "9"]]),
    "order": st.sampled_from([[5, 1, 3], [0.5, -2.0], [2**70, 2**70 + 1], [0, 2**45]]),
    "stop": st.just([1.5, None, 0.5]),
}


@given(st.fixed_dictionaries(KEYS), st.randoms())
def test_rows_are_sorted_as_polars_sorts_them(values, random):
    table = pl.DataFrame({role: random.choices(values[role], k=40) for role in KEYS})
    expected = table.with_row_index().sort(*KEYS, maintain_order=True)["index"]
    assert list(sorting_order(table)) == list(expected)
