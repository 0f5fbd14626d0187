"""Turn a federation and a schedule into the arrays that kernels take."""

import numpy as np

from hftd import limits
from hftd.engine import layout
from hftd.engine.intrinsics import WIDTH
from hftd.engine.jit import compiled_function
from hftd.engine.layout import Array, Lanes, Round, Rule, Source, State, Table
from hftd.engine.layout import aligned_zeros as zeros
from hftd.engine.sampling import GOLDEN, build_aliases, mix
from hftd.methods.algorithm import full_gain
from hftd.methods.schedule import Schedule
from hftd.td.features import Features
from hftd.td.federation import Federation
from hftd.types import Ints


def padded(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


def pack_source(federation: Federation, sampling: str) -> Source:
    transitions = federation.transitions
    states = federation.features.states
    records = zeros(len(transitions), layout.RECORD)
    for field in ("state", "next_state", "reward", "discount"):
        records[field] = getattr(transitions, field)
    offsets = federation.offsets.astype(np.int64)
    rows = np.zeros(0, np.int32)
    starts = offsets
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
    width = padded(features.size)
    if features.columns is not None and not dense:
        values = np.zeros(0) if (features.values == 1).all() else features.values.ravel()
        columns = features.columns.astype(np.uint32).ravel()
        return Table(values, columns, features.values.shape[1], width)
    remedy = "Traces need a dense table; use fewer features or trace = 0."
    if features.columns is not None:
        limits.check("feature values", features.states * width, limits.STORED_NUMBERS, remedy)
    matrix = features.to_array()
    if width == features.size and matrix.flags.c_contiguous and matrix.ctypes.data % 64 == 0:
        return Table(matrix.ravel(), None, width, width)
    table = zeros((features.states, width))
    table[:, : features.size] = matrix
    return Table(table.ravel(), None, width, width)


def pack_rule(federation: Federation, schedule: Schedule, largest_norm: float) -> Rule:
    method = schedule.method
    width = padded(federation.features.size)
    # The lanes' models should fit the first-level cache, and groups be of even size.
    most_lanes = min(32 if width <= 16 else 16, max(1, 16384 // width))
    groups = -(-schedule.participants // most_lanes)
    return Rule(
        divisor=compiled_function(method.divisor, 3).address,
        gain=0 if method.gain is full_gain else compiled_function(method.gain, 1).address,
        corrects=method.corrects,
        probes=method.probes,
        server_rate=float(method.server_rate),
        step_size=float(schedule.step_size),
        hold=float(schedule.hold),
        trace=float(schedule.trace),
        radius=float(schedule.radius),
        blow_up=min(largest_norm, 1e150) ** 2,
        average_from=schedule.average_from,
        participants=schedule.participants,
        parts=federation.agents if method.alone else 1,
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
    per_agent = (rule.corrects, rule.trace > 0)
    stored = rule.width * (2 * runs + sum(per_agent) * slots) + 4 * slots
    remedy = "Use fewer repeats, agents or features, or a method without a correction."
    limits.check("numbers of training state", stored, limits.STORED_NUMBERS, remedy)
    return State(
        theta=zeros(runs * rule.width),
        lag=zeros(runs * rule.width),
        diverged_in=np.zeros(runs, np.int64),
        keys=keys,
        steps=np.zeros(slots, np.int64),
        joined=np.zeros(slots, np.int64),
        position=_first_positions(federation, source, keys),
        corrections=zeros(slots * rule.width if rule.corrects else 0),
        traces=zeros(slots * rule.width if rule.trace > 0 else 0),
    )


def _first_positions(federation: Federation, source: Source, keys: Array) -> Array:
    """Trajectories start in the steady state: at a transition drawn by its weight."""
    if source.sampler not in (layout.CHAIN, layout.REPLAY):
        return np.zeros(len(keys), np.int64)
    agent = np.arange(len(keys)) % federation.agents
    uniform = (mix(~keys) >> np.uint64(11)) * 2.0**-53
    first = source.offsets[agent]
    last = source.offsets[agent + 1] - 1
    cumulative = np.cumsum(federation.transitions.weight)
    drawn = np.clip(np.searchsorted(cumulative, agent + uniform), first, last)
    if source.sampler == layout.REPLAY:
        return np.asarray(drawn - first)
    return np.asarray(federation.transitions.state[drawn], np.int64)


def new_round(rule: Rule, groups: int) -> Round:
    return Round(
        agents=zeros(len(rule.weights) + 1, np.int64),
        counts=zeros(len(rule.weights) + 1, np.int64),
        partial_sums=zeros(groups * (rule.width + WIDTH)),
        board=zeros(layout.BOARD_SIZE, np.int64),
    )


def new_lanes(count: int, width: int, drifts: bool = False, traces: bool = False) -> Lanes:
    return Lanes(
        models=zeros(count * width),
        drifts=zeros(count * width if drifts else 0),
        traces=zeros(count * width if traces else 0),
        agent=zeros(count, np.int64),
        counter=zeros(count, np.uint64),
        position=zeros(count, np.int64),
        left=zeros(count, np.int64),
        pending_drifts=zeros(count, np.int64),
        active=zeros(count, np.uint32),
        tape=zeros(layout.TAPE_LENGTH, np.uint32),
        coins=zeros(layout.TAPE_LENGTH, np.uint32),
        tape_lane=zeros(layout.TAPE_LENGTH, np.uint32),
    )
