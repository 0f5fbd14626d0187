"""Under masks, the coordinator and each site end with what one process would have found."""

import polars as pl
import pytest
from decision_logs import EVALUATION, decision_log, numbers
from known import SMALL_FIT, small_log
from whole_study import WholeStudy

import hftd
from hftd.tasks.site_copy import ROUGH_INTERVALS

LOG = small_log(episodes=30).with_columns(team=pl.col("episode") % 7)
PERIODS = LOG.with_columns(
    step=(pl.col("step") + 1) * 1.5, done=pl.col("done") * (pl.col("episode") % 5 > 0)
)
# The sites differ in their levels, their groups, their clusters and their longest episode.
UNLIKE = LOG.filter(
    ~((pl.col("site") == "north") & (pl.col("team") == 3)),
).with_columns(
    ward=pl.when(site="west", ward="b").then(pl.lit("d")).otherwise("ward"),
    flag=pl.when(site="south").then(0).otherwise("flag"),
)
DECISIONS = decision_log(60, lost=0.1)
SURVIVAL = {"order": None, "stop": "step", "rate": 1, "horizon": 5, "by": ["flag"], "trace": 0.5}
CROSSED = {"interactions": [["ward", "step"]], "categorical": ["step"]}
WIDE = {"method": "hftd-wide", "ridge": 2, **CROSSED}
FITS = {
    **{
        method: (LOG, {"method": method, "rounds": 3, "personalize": True})
        for method in ["hftd-cv", "hftd", "fedtd", "scafflsa", "fedhsa"]
    },
    "unlike": (UNLIKE, {"method": "lstd", "by": ["flag"], "cluster": "team", "holdout": 0.3}),
    "survival": (PERIODS, SURVIVAL | {"method": "lstd", "weights": "sites"}),
    "levels": (UNLIKE, {"ridge": "auto"}),
    "ridge": (UNLIKE, {"method": "lstd", "ridge": "auto", "personalize": True, **CROSSED}),
    "wide": (UNLIKE, WIDE | {"by": ["flag"], "holdout": 0.3, "personalize": True}),
}
EVALUATIONS = {
    "logged": {},
    "estimated": {"propensity": None, "by": ["state"], "cluster": "team"},
    "wide": {"method": "hftd-wide", "ridge": 1.0, "policy": {"any": "uniform"}},
}
OF_THE_STUDY = (
    "reading",
    "deployment",
    "bytes_sent",
    "lstd_bytes",
    "exchanges",
    "warnings",
    "notes",
    "calibration",
)


@pytest.fixture(autouse=True)
def most_features_lie_outside_the_block(monkeypatch):
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 4)


def figures(result):
    fields = {name: value for name, value in result.to_dict().items() if name not in OF_THE_STUDY}
    model = result.model.to_dict()
    if (root := result.model.covariance_root) is not None:
        # A covariance has many roots, and rounding chooses among them.
        model["covariance_root"] = (root @ root.T).tolist()
    return numbers(fields | {"model": model})


def about(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9)


def without_sites(found):
    return {
        path: number
        for path, number in found.items()
        if not any(word in path for word in ("sites", "site_changes", "personal"))
    }


def assert_the_same_row(own, row, expected):
    found = numbers(row.to_dict())
    expected = numbers(expected.to_dict())
    # These borrow from the other sites' rows, which a site does not have.
    expected = {path: number for path, number in expected.items() if "shrunk" not in path}
    assert found.keys() == expected.keys()
    for path, number in expected.items():
        if not path.endswith("_se"):
            assert found[path] == about(number), path
        elif ROUGH_INTERVALS in own.notes:
            assert found[path] > 0.8 * number, path
        else:
            assert found[path] == pytest.approx(number, rel=0.01 if "excess" in path else 1e-9)


@pytest.mark.parametrize("case", FITS)
def test_a_fit_is_the_one_in_process(tmp_path, case):
    log, options = FITS[case]
    expected = hftd.fit(log, **SMALL_FIT | options)
    study = WholeStudy(tmp_path, log, **SMALL_FIT | options)
    found = study.serve()
    assert found.deployment["secure"]
    assert not (found.sites or found.model.site_changes)
    assert without_sites(figures(found)) == about(without_sites(figures(expected)))
    for row in expected.sites:
        own = study.own_result(row.name)
        assert without_sites(figures(own)) == without_sites(figures(found))
        assert (ROUGH_INTERVALS in own.notes) == (case in ("unlike", "wide"))
        assert_the_same_row(own, *own.sites, row)
        if options.get("personalize"):
            assert list(own.model.site_changes) == [row.name]
            rows = log.filter(site=row.name)
            values = hftd.predict(expected, rows, site=row.name, raw=True).values
            assert hftd.predict(own, rows, site=row.name, raw=True).values == about(values)


@pytest.mark.parametrize("case", EVALUATIONS)
def test_an_evaluation_is_the_one_in_process(tmp_path, case):
    options = EVALUATION | EVALUATIONS[case]
    expected = hftd.evaluate(DECISIONS, **options)
    study = WholeStudy(tmp_path, DECISIONS, **options)
    found = study.serve()
    assert without_sites(figures(found)) == about(without_sites(figures(expected)))
    assert found.warnings == expected.warnings
    assert not any(policy.sites for policy in found.policies)
    for row in expected.policies[0].sites:
        own = study.own_result(row.name)
        assert_the_same_row(own, *own.policies[0].sites, row)


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("case", ["unlike", "wide"])
def test_a_site_that_shares_has_its_exact_row_and_no_other(tmp_path, case, secure):
    log, options = FITS[case]
    expected = hftd.fit(log, **SMALL_FIT | options)
    at_sites = {"share_results": secure}
    study = WholeStudy(tmp_path, log, at_sites=at_sites, secure=secure, **SMALL_FIT | options)
    assert figures(study.serve()) == about(figures(expected))
    own = study.own_result("west")
    assert numbers(own.sites[0].to_dict()) == about(numbers(expected.sites[2].to_dict()))
    for path in (study.folders["west"] / "result").iterdir():
        if path.name != "manifest.json":
            assert b"south" not in path.read_bytes(), path


def test_one_site_can_share_alone(tmp_path):
    study = WholeStudy(tmp_path, LOG, **SMALL_FIT)
    study.set("south", share_results=True)
    (row,) = study.serve().sites
    expected = hftd.fit(LOG, **SMALL_FIT).sites[1]
    assert (row.name, row.start_value_se) == ("south", about(expected.start_value_se))


@pytest.mark.parametrize(
    ("log", "options"), [(LOG, SMALL_FIT | {"personalize": True}), (DECISIONS, EVALUATION)]
)
def test_a_site_makes_a_report_and_keeps_its_earlier_result(tmp_path, log, options):
    study = WholeStudy(tmp_path, log, **options)
    study.serve()
    first = study.own_result("west")
    study.serve("again")
    folder = study.folders["west"]
    assert hftd.load(folder / "result").to_dict() == first.to_dict()
    page = hftd.report(folder / "result-2").read_text()
    findings, commands = page.split("hftd study init")
    assert "west" in findings
    assert "north" not in findings
    assert "--no-secure" not in commands
