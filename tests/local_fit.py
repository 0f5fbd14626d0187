"""Sites in this process, and their pooled sums, for tests below the tasks."""

from hftd.inference.pooling import pool
from hftd.logs.reading import read_logs
from hftd.options.fit import FitOptions
from hftd.protocol.local_sites import LocalSites
from hftd.site.site import Site
from hftd.storage.checkpoints import Checkpoint
from hftd.tasks.log_task import log_format


def site_logs(log, options):
    return read_logs({"": log}, log_format(FitOptions.checked(options)))[0]


def pooled_sums(log, options, sites=None):
    sites = sites or {each.name: Site.holding(each) for each in site_logs(log, options)}
    return pool(LocalSites(sites), FitOptions.checked(options), Checkpoint())
