"""Exported SQL in real databases gives what `predict` does, whose contributions add up."""

import functools
import os
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
import rule_logs
import sqlglot
from databases import TABLE, in_duckdb, in_sqlite, postgresql, postgresql_programs
from known import FLIGHTS, ROLES, command

import hftd

EXAMPLES = FLIGHTS.parent
PLACE = 'pla"ce; --'
LEVELS = ["O'Hare", 'a"; --', "back\\slash\\", "café", "two\nlines", "%s ? {x} $1"]
STEPS = ROLES | {"gamma": 0.9, "ends": "terminal"}
PLAIN = STEPS | {"features": ["x", "z", PLACE]}


def steps(episodes=600, seed=0):
    generator = np.random.default_rng(seed)
    episode = np.repeat(np.arange(episodes), generator.integers(1, 5, episodes))
    x, z, noise = generator.normal(size=(3, len(episode)))
    place = generator.integers(len(LEVELS), size=len(episode))
    log = pl.DataFrame(
        {
            "site": np.array(["north", "south", "west"])[episode % 3],
            "episode": episode,
            "x": x,
            "z": (100 + z).round(1),
            PLACE: np.array(LEVELS)[place],
            "hour": generator.integers(0, 30, len(episode)),
            "dose": generator.choice([0.5, 1.0, 10.0], len(episode)),
            "flag": noise > 0.5,
            "action": generator.choice(["a", "b"], len(episode)),
            "chance": 0.5,
            "reward": abs(3 * np.sin(2 * x) * z + x * (place % 3) + episode % 3 + 0.1 * noise),
        }
    )
    return log.with_columns(step=pl.int_range(pl.len()).over("episode"))


LOG = steps()
ROWS = steps(40, seed=1).with_columns(pl.col("x") * 3)
GAPS = {
    column: pl.when(pl.int_range(pl.len()) % 7 != at).then(column)
    for at, column in enumerate(["x", PLACE])
}
NEW_LEVEL = pl.when(pl.col("hour") < 9).then(pl.lit("x' OR '1")).otherwise(PLACE).alias(PLACE)
TRIAL = pl.read_csv(EXAMPLES / "trial.csv")
LATER = TRIAL.head(60).with_columns(since=pl.int_range(60) * 35.5)


@dataclass
class Case:
    """`asked` are the options of both `predict` and `export`."""

    options: dict
    asked: dict = field(default_factory=dict)
    log: pl.DataFrame = field(default_factory=lambda: LOG)
    rows: pl.DataFrame = field(default_factory=lambda: ROWS)


CASES = {
    "plain": Case(PLAIN | {"categorical": ["hour", "dose", "flag"]}),
    "first rows": Case(PLAIN, {"at_start": True}),
    "no intercept": Case(PLAIN | {"intercept": False, "standardize": False}, {"raw": True}),
    "products": Case(PLAIN | {"interactions": [["x", "z"], ["x", PLACE], [PLACE, "flag"]]}),
    "near repeats": Case(
        STEPS | {"features": ["x", "twin"]},
        log=LOG.with_columns(twin=pl.col("x") + 1e-5 * pl.col("reward")),
        rows=ROWS.with_columns(twin=pl.col("x") + 1e-5 * pl.col("reward")),
    ),
    "bins": Case(
        PLAIN | {"bins": {"x": 40, "z": [99.5, 100.0, 100.3, 120.0, 130.0]}},
        rows=ROWS.with_columns(pl.col("z") + 20 * (pl.col("hour") < 3)),
    ),
    "tiles": Case(
        PLAIN
        | {"ridge": 3}
        | {"tiles": [{"columns": ["x", "z"]}, {"columns": ["z"], "low": [98], "high": [102]}]}
    ),
    "wide": Case(
        PLAIN
        | {"ridge": 3, "categorical": ["hour"], "bins": {"x": 20}, "trace": 0}
        | {"interactions": [["hour", "x", PLACE]]},
        rows=ROWS.with_columns(NEW_LEVEL),
    ),
    "auto": Case(PLAIN | {"auto": True, "gamma": 0}, rows=ROWS.with_columns(NEW_LEVEL)),
    "auto with a horizon": Case(PLAIN | {"auto": True, "horizon": 3, "gamma": 0.2}),
    "horizon": Case(PLAIN | {"horizon": 3, "interactions": [["x", PLACE]]}),
    "survival": Case({"config": EXAMPLES / "trial.toml"}, {"time": "since"}, TRIAL, LATER),
    "discounted survival": Case(
        {"config": EXAMPLES / "trial.toml", "gamma": 0.998}, {"time": "since"}, TRIAL, LATER
    ),
    "imputed": Case(
        PLAIN | {"missing": "impute"}, log=LOG.with_columns(**GAPS), rows=ROWS.with_columns(**GAPS)
    ),
    "recoded": Case(
        PLAIN
        | {"features": ["x", "hour", PLACE], "missing": "impute", "missing_values": ["7", "café"]}
        | {"recode": {PLACE: {"O'Hare": "ORD"}, "hour": {"0": "24"}}}
    ),
    "average level": Case(
        PLAIN | {"horizon": 3}, {"unseen": "average"}, rows=ROWS.with_columns(NEW_LEVEL)
    ),
    "empty level": Case(PLAIN, {"unseen": "empty"}, rows=ROWS.with_columns(NEW_LEVEL)),
    "personalised": Case(PLAIN | {"personalize": True}, {"site": "west"}),
    "policies": Case(
        PLAIN
        | {"action": "action", "propensity": "chance", "trace": 0}
        | {"policy": {"it's a": "always:a"}}
    ),
}


@functools.cache
def fitted(name):
    case = CASES[name]
    return (hftd.evaluate if "policy" in case.options else hftd.fit)(case.log, **case.options)


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgresql"])
def database(request):
    """Gives the rows that a model's exported statement selects."""

    def running(run):
        def select(model, rows, **asked):
            return run(rows, hftd.export(model, table=TABLE, dialect=request.param, **asked))

        return select

    if request.param != "postgresql":
        yield running(in_duckdb if request.param == "duckdb" else in_sqlite)
        return
    if not (postgresql_programs() or os.environ.get("CI")):
        pytest.skip("It needs PostgreSQL.")
    with postgresql() as run:
        yield running(run)


def assert_same(column, values):
    found = column.cast(pl.Float64).to_numpy()
    np.testing.assert_allclose(found, values, rtol=0, atol=1e-9)
    assert np.nanstd(values) > 0


@pytest.mark.parametrize("name", CASES)
def test_sql_gives_what_predict_does(database, name):
    case = CASES[name]
    predicted = hftd.predict(fitted(name), case.rows, **case.asked)
    selected = database(fitted(name), case.rows, **case.asked)
    of_policies = {f"value_{key}": each.values for key, each in (predicted.policies or {}).items()}
    assert selected.columns == [*case.rows.columns, "value", *of_policies]
    for title, values in {"value": predicted.values, **of_policies}.items():
        assert_same(selected[title], values)


def test_the_cases_have_what_they_are_named_for():
    assert {term.slots for term in fitted("auto").model.design.terms} >= {1, 2, 4}
    assert any(term.found for term in fitted("auto with a horizon").model.design.terms)
    assert fitted("wide").method == "hftd-wide"
    assert fitted("first rows").model.start_shift
    assert any(term.explained for term in fitted("near repeats").model.design.terms)
    assert np.isnan(fitted("bins").predict(CASES["bins"].rows).values).any()
    assert (fitted("plain").predict(ROWS.with_columns(x=pl.col("x") * 1e3)).values == 0).any()


@pytest.mark.parametrize("asked", [{}, {"horizon": 100}])
def test_sql_values_episodes_by_their_history(database, asked):
    result = orders()
    predicted = result.predict(EXAMPLES / "orders.csv", until="1998-03-31", **asked)
    so_far = pl.read_csv(predicted.to_csv()).head(200).drop("value")
    assert_same(database(result, so_far, **asked)["value"], predicted.values[:200])


@functools.cache
def orders():
    return hftd.fit(config=EXAMPLES / "orders.toml")


def test_what_predict_refuses_is_null(database):
    good = ROWS.head(1)
    faults = [{"x": None}, {"x": float("nan")}, {PLACE: None}, {PLACE: "NA"}, {PLACE: "new"}]
    faults += [{"step": -1}, {"step": None}, {"x": float("inf")}]
    bad = [pl.DataFrame([good.row(0, named=True) | fault], good.schema) for fault in faults]
    for row in bad:
        with pytest.raises(hftd.InputError):
            fitted("horizon").predict(row)
    values = database(fitted("horizon"), pl.concat([good, *bad]))["value"]
    assert values.is_null().to_list() == [False] + [True] * len(faults)


def test_sql_reads_other_spellings_of_a_level_as_predict_does(database):
    rows = ROWS.with_columns(
        pl.col(PLACE).replace("O'Hare", " o'hare "),
        hour=pl.col("hour").cast(pl.Float64),
        dose=pl.format("0{}0", "dose"),
        flag=pl.col("flag").cast(pl.Int64),
    )
    assert_same(database(fitted("plain"), rows)["value"], fitted("plain").predict(rows).values)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
@pytest.mark.parametrize("name", ["auto", "tiles", "discounted survival", "recoded"])
def test_the_dialects_without_a_local_server_say_the_same(dialect, name):
    """SQLGlot reads them back, and DuckDB runs that."""
    case = CASES[name]
    statement = hftd.export(fitted(name), table=TABLE, dialect=dialect, **case.asked)
    (for_duckdb,) = sqlglot.transpile(statement, read=dialect, write="duckdb")
    predicted = fitted(name).predict(case.rows, **case.asked)
    assert_same(in_duckdb(case.rows, for_duckdb)["value"], predicted.values)


@pytest.mark.parametrize("name", CASES)
def test_contributions_add_up_to_the_value(name):
    case = CASES[name]
    predicted = hftd.predict(fitted(name), case.rows, explain=True, **case.asked)
    total = predicted.base + sum(predicted.contributions.values())
    np.testing.assert_allclose(total, predicted.values, rtol=0, atol=1e-9)


def test_a_contribution_is_the_coefficient_times_the_distance_from_the_mean():
    result = fitted("plain")
    predicted = result.predict(LOG, explain=True, raw=True)
    assert list(predicted.contributions) == ["x", "z", PLACE, "hour", "dose", "flag"]
    expected = result.coefficients["x"] * (LOG["x"] - LOG["x"].mean())
    np.testing.assert_allclose(predicted.contributions["x"], expected, atol=1e-12)
    assert predicted.base == pytest.approx(predicted.values.mean())
    assert abs(predicted.contributions[PLACE].mean()) < 1e-12


def test_the_commands_explain_and_export_a_stored_model(tmp_path):
    model = fitted("auto").save(tmp_path / "model")
    ROWS.with_columns(base=1).write_csv(tmp_path / "rows.csv")
    written = command("predict", model, tmp_path / "rows.csv", "--explain").stdout
    table = pl.read_csv(written.encode())
    assert_same(
        table.select(pl.sum_horizontal("base_", "^from_.*$")).to_series(), table["value"].to_numpy()
    )
    statement = command(
        "export", model, "--to", "sql", "--dialect", "sqlite", "--table", TABLE
    ).stdout
    assert_same(in_sqlite(ROWS, statement)["value"], table["value"].to_numpy())


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"dialect": "postgress"}, "postgres"),
        ({"to": "onnx"}, "--to sql"),
        ({"table": "a.b.c.d"}, "SCHEMA.NAME"),
        ({"table": ""}, "SCHEMA.NAME"),
        ({"time": "step"}, "--horizon"),
    ],
)
def test_an_export_that_cannot_be_made_names_the_cause(asked, message):
    with pytest.raises(hftd.InputError, match=message):
        hftd.export(fitted("plain"), **{"table": "today"} | asked)


LISTS = pl.Series(["no;yes", "['no', 'other']", "YES | it's", "no"])


@pytest.mark.parametrize(
    "options",
    [{}, {"simple": 2}, {"horizon": 2, "order": "step"}, {"ridge": 1, "bins": {"score": 6}}],
    ids=str,
)
def test_a_learned_rule_picks_the_same_actions(database, options):
    def with_lists(frame):
        return frame.with_columns(may=LISTS.gather(np.arange(len(frame)) % 4))

    log = rule_logs.visits(3000, chance=lambda score: 0.5 * (score < 1.4))
    log = with_lists(log).with_columns(step=0)
    if "horizon" in options:
        log = log.with_columns(id=pl.col("id") // 2, step=pl.col("id") % 2, site=pl.lit("a"))
    result = hftd.learn(log, **rule_logs.VISITS | options, allowed="may")
    states = pl.concat([rule_logs.STATES, pl.DataFrame({"score": [1.0], "ward": "new"})])
    states = with_lists(states).with_columns(step=pl.int_range(pl.len()) % 3)
    predicted = hftd.predict(result, states, unseen="average")
    rows = database(result, states, unseen="average")
    assert rows["action"].to_list() == predicted.actions
    assert set(predicted.actions) == {"no", "yes", None}
    assert_same(rows["gain"], predicted.gains)
