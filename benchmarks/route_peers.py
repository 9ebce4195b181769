"""Instances for `route`, and the two solvers that it is compared with."""

import time

import highspy
import numpy as np
from scipy import sparse

from lightloom.base.kernel import kernel

KINDS = ("gravity", "skewed", "two-halls", "sparse")
SHAPES = ("ring", "pipeline", "permutation", "hot-spot", "few-pairs")


def instance(kind, pods, seed):
    """Only in `gravity` is the bottleneck one pod's own ports."""
    rng = np.random.default_rng([seed, pods, KINDS.index(kind)])
    capacity = rng.integers(1, 5, (pods, pods)).astype(float)
    demand = rng.lognormal(0, 0.5 if kind == "gravity" else 1.5, (pods, pods))
    if kind == "two-halls":
        hall = np.arange(pods) < pods // 2
        capacity[hall[:, None] != hall] *= 0.25
    if kind == "sparse":
        capacity *= (rng.random((pods, pods)) < 0.4) | np.roll(np.eye(pods, dtype=bool), 1, 1)
        demand *= capacity + capacity @ capacity > 0
    np.fill_diagonal(capacity, 0)
    np.fill_diagonal(demand, 0)
    if kind == "gravity":
        return capacity, demand * np.outer(*rng.lognormal(0, 0.5, (2, pods)))
    for _ in range(20):  # every pod's ports are equally full, so none of them is the bottleneck
        demand *= (capacity.sum(1) / demand.sum(1))[:, None]
        demand *= capacity.sum(0) / demand.sum(0)
    return capacity, demand


def shaped(shape, pods, seed, even):
    """Demands of few pairs, each of which must spread over many relays, on an even or uneven mesh."""
    rng = np.random.default_rng([seed, pods, SHAPES.index(shape), even])
    capacity = np.full((pods, pods), 2.0) if even else rng.integers(1, 9, (pods, pods)).astype(float)
    order, demand = rng.permutation(pods), np.zeros((pods, pods))
    if shape == "ring":
        demand[order, np.roll(order, 1)] = 1
    elif shape == "pipeline":
        demand[order[:-1], order[1:]] = demand[order[1:], order[:-1]] = rng.uniform(0.5, 1, pods - 1)
    elif shape == "permutation":
        demand[np.arange(pods), order] = rng.lognormal(0, 0.3, pods)
    elif shape == "hot-spot":
        demand = rng.uniform(0, 0.02, (pods, pods))
        demand[order[:2]] += rng.random((2, pods))
        demand[:, order[2]] += rng.random(pods)
    else:
        demand.flat[rng.choice(pods**2, 3 * pods, replace=False)] = rng.lognormal(0, 0.5, 3 * pods)
    np.fill_diagonal(capacity, 0)
    np.fill_diagonal(demand, 0)
    return capacity, demand


def highs_mlu(capacity, demand, hedge=0.0, shortest_at=None, **options):
    """The MLU of HiGHS's routing. With `shortest_at`, the fewest mean hops at that MLU."""
    return highs(capacity, demand, hedge, shortest_at, **options)[0]


def highs(capacity, demand, hedge=0.0, shortest_at=None, **options):
    """Also returns the CPU time of solving alone. Only paths that exist, of pairs that send, get a column."""
    pods = len(demand)
    width = np.minimum(capacity[:, None, :], capacity.T[None] + np.diag(np.full(pods, np.inf)))
    s, t, k = np.nonzero((width > 0) & (demand > 0)[:, :, None])
    paths, relayed = np.arange(len(s)), k != t
    links, link = np.unique(np.append(s * pods + k, (k * pods + t)[relayed]), return_inverse=True)
    pairs, pair = np.unique(s * pods + t, return_inverse=True)
    room, sizes = capacity.flat[links], demand.flat[pairs]
    crossing = sparse.coo_array((np.ones(len(link)), (link, np.append(paths, paths[relayed]))))
    serving = sparse.coo_array((np.ones(len(s)), (pair, paths)))
    matrix = sparse.block_array([[crossing, -room[:, None]], [serving, None]], format="csc")
    limit = demand[s, t] * width[s, t, k] / (hedge * width.sum(2)[s, t]) if hedge else np.full(len(s), np.inf)
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = matrix.shape
    lp.col_cost_ = np.append((1 + relayed) / demand.sum(), 0) if shortest_at else np.append(0.0 * s, 1)
    lp.col_lower_, lp.col_upper_ = np.zeros(len(s) + 1), np.append(limit, shortest_at or np.inf)
    lp.row_lower_ = np.append(np.full(len(links), -np.inf), sizes)
    lp.row_upper_ = np.append(np.zeros(len(links)), sizes)
    lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
    solver = highspy.Highs()
    for name, value in {"output_flag": False, **options}.items():
        solver.setOptionValue(name, value)
    solver.passModel(lp)
    began = time.process_time()
    solver.run()
    solving_s = time.process_time() - began
    if shortest_at:
        return solver.getInfo().objective_function_value, solving_s
    # At a loose tolerance the objective is no routing's MLU, so the flows are made to add up and measured.
    flow = np.maximum(solver.getSolution().col_value[:-1], 1e-12)
    flow *= (sizes / (serving @ flow))[pair]
    return (crossing @ flow / room).max(), solving_s


@kernel
def ssdo(capacity, demand, target, band, rounds):
    """SSDO: water-fill, one at a time, the pairs that use a link within `band` of the busiest.

    It stops at the MLU `target`, which it is given for nothing, or when it stalls. Returns MLU and hops.
    """
    pods = len(demand)
    flow, load, load_in = np.zeros((pods, pods, pods)), np.zeros((pods, pods)), np.zeros((pods, pods))
    capacity_in, fresh = capacity.T.copy(), np.zeros(pods)
    for t in range(pods):
        capacity_in[t, t] = 1e30  # the direct path's second link
    for s in range(pods):
        for t in range(pods):
            if demand[s, t] > 0:
                for k in range(pods):
                    fresh[k] = 1.0 * (k == t) if capacity[s, t] > 0 else min(capacity[s, k], capacity[k, t])
                _place(flow[s, t], load, load_in, s, t, fresh, demand[s, t])
    checked = np.inf
    for done in range(rounds):
        mlu = np.max(load / np.maximum(capacity, 1e-30) * (capacity > 0))
        if mlu <= target or (done % 10 == 0 and mlu > checked * (1 - 1e-5)):
            break
        checked = mlu if done % 10 == 0 else checked
        hot = (load >= mlu * (1 - band) * capacity) & (capacity > 0)
        for offset in range(1, pods):
            for s in range(pods):
                t = (s + offset) % pods
                for k in range(pods):
                    if flow[s, t, k] > 0 and (hot[s, k] or hot[k, t]):
                        _water_fill(
                            flow[s, t],
                            capacity[s],
                            capacity_in[t],
                            load[s],
                            load_in[t],
                            demand[s, t],
                            mlu,
                            fresh,
                        )
                        _place(flow[s, t], load, load_in, s, t, fresh, demand[s, t])
                        break
    return mlu, load.sum() / demand.sum()


@kernel
def _water_fill(flow, room_out, room_in, load_out, load_in, size, high, fresh):
    """Newton's method from above takes a few steps where the paper's bisection takes twenty."""
    level, low = high, 0.0
    high *= 4
    for _ in range(30):
        total = slope = 0.0
        for k in range(len(flow)):
            out, into = level * room_out[k] - load_out[k], level * room_in[k] - load_in[k]
            fresh[k] = max(0.0, min(out, into) + flow[k])
            total += fresh[k]
            slope += (room_out[k] if out < into else room_in[k]) if fresh[k] > 0 else 0.0
        if abs(total - size) < 1e-4 * size:
            return
        low, high = (low, level) if total > size else (level, high)
        level = level - (total - size) / slope if slope else low
        level = level if low < level < high else (low + high) / 2


@kernel
def _place(flow, load, load_in, s, t, fresh, size):
    scale = size / fresh.sum()
    for k in range(len(flow)):
        change = fresh[k] * scale - flow[k]
        if change:
            flow[k] += change
            load[s, k] += change
            load_in[k, s] += change
            if k != t:
                load[k, t] += change
                load_in[t, k] += change
