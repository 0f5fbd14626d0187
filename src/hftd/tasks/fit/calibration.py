"""A fit's calibration. A secure study has to count the bins before it may ask for their sums."""

from contextlib import suppress
from dataclasses import replace

from hftd.inference.fitted import LoggedModel
from hftd.inference.pooling import Pooled
from hftd.protocol.query import Objection
from hftd.protocol.sites import Answers
from hftd.site.accuracy import Errors, SiteErrors
from hftd.site.calibration import Calibrate, CalibrationSums, CountBins
from hftd.site.personalization import SharedFit


class Calibration:
    """With a holdout, the training episodes' model is calibrated. An evaluation shows none."""

    def __init__(self, pooled: Pooled, logged: LoggedModel, shared: SharedFit | None) -> None:
        self._sites = pooled.sites
        self._is_wanted = not (pooled.options.policies or logged.flaw)
        theta = logged.model.theta if shared is None or shared.training is None else shared.training
        bins, counts = pooled.counted_bins or (logged.spread.bins(theta), None)
        self._query = Calibrate(theta, bins, counts)

    @property
    def error_queries(self) -> list[Errors | SiteErrors]:
        """What asks how far the same model is from the same returns."""
        theta = self._query.theta
        return [Errors(theta), SiteErrors(theta)] if self._is_wanted else []

    @property
    def first_queries(self) -> list[Calibrate | CountBins]:
        """What is to be asked with the standard errors."""
        if not self._is_wanted:
            return []
        must_count = self._sites.secure and self._query.counts is None
        return [CountBins(self._query.bins) if must_count else self._query]

    def sums(self, answers: Answers) -> CalibrationSums | None:
        """Return them, given the answers to those queries, unless a site objects."""
        if CountBins.name in answers.totals:
            with suppress(Objection):
                return self._sites.total(replace(self._query, counts=answers.total(CountBins)))
        return answers.totals.get(Calibrate.name)
