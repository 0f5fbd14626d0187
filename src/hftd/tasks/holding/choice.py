"""Which reader a task uses, and how its log is cut into batches."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from hftd.logs.batches import Batching
from hftd.options.fit import FitOptions
from hftd.runtime.memory import bytes_allowed
from hftd.runtime.spill import Spill
from hftd.runtime.threads import available_threads, one_blas_thread
from hftd.solvers.choice import may_train_in_rounds
from hftd.storage.jobs import Resources
from hftd.tasks.holding.in_process import InProcess
from hftd.tasks.holding.reader import Reader

# The pieces that a cluster's tasks send at one time take less than this share of the memory.
SHARE_IN_TRANSIT = 0.25


@contextmanager
def reader_for(resources: Resources) -> Iterator[Reader]:
    """All that it has spilled or started is gone afterwards."""
    with ExitStack() as stack:
        spill = stack.enter_context(Spill(bytes_allowed(resources.memory)))
        # One BLAS thread keeps every sum in one order, whatever the number of cores.
        stack.enter_context(one_blas_thread())
        if resources.ray:
            from hftd.runtime.ray_cluster import connected
            from hftd.tasks.holding.on_ray import OnRay

            in_transit = int(SHARE_IN_TRANSIT * spill.memory)
            cluster = stack.enter_context(connected(resources.ray, resources.threads, in_transit))
            yield OnRay(cluster, spill, resources.memory, stack)
        else:
            yield InProcess(spill, resources.threads or available_threads())


def batching_for(options: FitOptions) -> Batching:
    """Sites share a batch only if none needs a model, a weight or times of its own."""
    # A local step draws from all of a site's rows.
    takes_steps = may_train_in_rounds(options, has_time_budget=False)
    policies = options.policies
    has_own_propensities = bool(options.learning or (policies and not policies.propensity))
    has_own_model = options.personalize or options.holdout is not None or has_own_propensities
    is_alone = takes_steps or has_own_model or options.weights == "sites" or options.has_periods
    return Batching(splits_sites=not takes_steps, joins_sites=not is_alone)
