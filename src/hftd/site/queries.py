"""Importing this defines all queries, so that a deployed site knows each by its name."""

from hftd.site import (
    calibration,
    description,
    influences,
    moments,
    multiplication,
    personalization,
    resampling,
    statistics,
    validation,
    vocabulary,
)
from hftd.site.policies import choices, corrections, weighing
from hftd.site.rounds import pace, step

MODULES = (
    *(description, vocabulary, moments, validation, pace, step, multiplication, resampling),
    *(influences, calibration, personalization, choices, weighing, statistics, corrections),
)
