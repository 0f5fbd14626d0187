"""Turn a federation and a schedule into the arrays that kernels take."""

import numpy as np

from hftd.core import limits
from hftd.core.features import Features
from hftd.core.federation import Federation
from hftd.core.types import Ints
from hftd.engines.compiled import layout
from hftd.engines.compiled.intrinsics import WIDTH
from hftd.engines.compiled.layout import Array, Lanes, Round, Rule, Source, State, Table
from hftd.engines.compiled.layout import aligned_zeros as zeros
from hftd.engines.compiled.sampling import GOLDEN, build_aliases, mix
from hftd.methods import rules
from hftd.methods.catalogue import CORRECTIONS, DIVISORS
from hftd.methods.schedule import Schedule


def padded(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


def pack_source(federation: Federation, sampling: str) -> Source:
    transitions, states = federation.transitions, federation.features.states
    records = zeros(len(transitions), layout.RECORD)
    for field in ("state", "next_state", "reward", "discount"):
        records[field] = getattr(transitions, field)
    offsets = federation.offsets.astype(np.int64)
    rows, starts = np.zeros(0, np.int32), offsets
    if sampling == "shuffled":
        sampler = layout.SHUFFLED
    elif sampling == "iid":
        sampler = layout.IID
    elif transitions.ends is not None:
        sampler = layout.REPLAY
        records["alias"] = np.where(transitions.ends, -1, 0)
    else:
        sampler = layout.CHAIN
        row = np.repeat(np.arange(federation.agents) * states, np.diff(offsets)) + transitions.state
        starts = np.append(0, np.cumsum(np.bincount(row, minlength=federation.agents * states)))
        rows = starts.astype(np.int32)
    weighted = sampler == layout.CHAIN or (sampler == layout.IID and np.ptp(transitions.weight) > 0)
    if weighted:
        stack = np.empty(np.diff(starts).max(), np.int64)
        build_aliases(records, transitions.weight.astype(np.float64), starts, stack)
    return Source(sampler, bool(weighted), records, offsets, rows, states)


def pack_table(features: Features, dense: bool = False) -> Table:
    if features.columns is not None and not dense:
        values = np.zeros(0) if (features.values == 1).all() else features.values.ravel()
        return Table(values, features.columns.astype(np.uint32).ravel(), features.values.shape[1])
    width = padded(features.size)
    remedy = "Traces need a dense table; use fewer features or trace = 0."
    if features.columns is not None:
        limits.check("feature values", features.states * width, limits.STORED_NUMBERS, remedy)
    matrix = features.to_array()
    if width == features.size and matrix.flags.c_contiguous and matrix.ctypes.data % 64 == 0:
        return Table(matrix.ravel(), None, width)
    table = zeros((features.states, width))
    table[:, : features.size] = matrix
    return Table(table.ravel(), None, width)


def pack_rule(federation: Federation, schedule: Schedule, largest_norm: float) -> Rule:
    method, width = schedule.method, padded(federation.features.size)
    # The lanes' models should fit the first-level cache, and groups be of even size.
    most_lanes = min(32 if width <= 16 else 16, max(1, 16384 // width))
    groups = -(-schedule.participants // most_lanes)
    return Rule(
        divisor=DIVISORS[method.divisor],
        correction=CORRECTIONS[method.correction],
        server_rate=float(method.server_rate),
        step_size=float(schedule.step_size),
        hold=float(schedule.hold),
        trace=float(schedule.trace),
        radius=float(schedule.radius),
        blow_up=min(largest_norm, 1e150) ** 2,
        average_from=schedule.average_from,
        participants=schedule.participants,
        parts=federation.agents if method.name == "local" else 1,
        width=width,
        lanes=-(-schedule.participants // groups),
        weights=federation.weights.astype(np.float64),
        low=schedule.local_steps.low.astype(np.int64),
        high=schedule.local_steps.high.astype(np.int64),
    )


def agent_keys(seed: int, repeats: int, agents: Ints) -> Array:
    """A key per repeat and agent, which does not depend on how many there are of either."""
    root = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    by_repeat = mix(root + np.arange(1, repeats + 1, dtype=np.uint64)[:, None] * GOLDEN)
    return np.asarray(mix(by_repeat + (agents.astype(np.uint64) + np.uint64(1)) * GOLDEN).ravel())


def new_state(federation: Federation, source: Source, rule: Rule, keys: Array) -> State:
    slots = len(keys)
    runs = slots // federation.agents * rule.parts
    per_agent = (rule.correction != rules.UNCORRECTED, rule.trace > 0)
    stored = rule.width * (2 * runs + sum(per_agent) * slots) + 4 * slots
    remedy = "Use fewer repeats, agents or features, or a method without a correction."
    limits.check("numbers of training state", stored, limits.STORED_NUMBERS, remedy)
    corrections, traces = (zeros(slots * rule.width * used) for used in per_agent)
    return State(
        theta=zeros(runs * rule.width),
        lag=zeros(runs * rule.width),
        diverged_in=np.zeros(runs, np.int64),
        keys=keys,
        steps=np.zeros(slots, np.int64),
        joined=np.zeros(slots, np.int64),
        position=_first_positions(federation, source, keys),
        corrections=corrections,
        traces=traces,
    )


def _first_positions(federation: Federation, source: Source, keys: Array) -> Array:
    """Trajectories start in the steady state: at a transition drawn by its weight."""
    if source.sampler not in (layout.CHAIN, layout.REPLAY):
        return np.zeros(len(keys), np.int64)
    agent = np.arange(len(keys)) % federation.agents
    uniform = (mix(~keys) >> np.uint64(11)) * 2.0**-53
    first, last = source.offsets[agent], source.offsets[agent + 1] - 1
    cumulative = np.cumsum(federation.transitions.weight)
    drawn = np.clip(np.searchsorted(cumulative, agent + uniform), first, last)
    if source.sampler == layout.REPLAY:
        return np.asarray(drawn - first)
    return np.asarray(federation.transitions.state[drawn], np.int64)


def new_round(rule: Rule, groups: int) -> Round:
    agents, counts = (zeros(len(rule.weights) + 1, np.int64) for _ in range(2))
    sums = zeros(groups * (rule.width + WIDTH))
    return Round(agents, counts, sums, zeros(layout.BOARD_SIZE, np.int64))


def new_lanes(rule: Rule) -> Lanes:
    numbers = rule.lanes * rule.width
    return Lanes(
        models=zeros(numbers),
        drifts=zeros(numbers * (rule.correction != rules.UNCORRECTED)),
        traces=zeros(numbers * (rule.trace > 0)),
        agent=zeros(rule.lanes, np.int64),
        counter=zeros(rule.lanes, np.uint64),
        position=zeros(rule.lanes, np.int64),
        left=zeros(rule.lanes, np.int64),
        taken=zeros(rule.lanes, np.int64),
        active=zeros(rule.lanes, np.uint32),
        tape=zeros(layout.TAPE_LENGTH, np.uint32),
        coins=zeros(layout.TAPE_LENGTH, np.uint32),
        tape_lane=zeros(layout.TAPE_LENGTH, np.uint32),
    )
