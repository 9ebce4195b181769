"""What the networks are shown. Everything is a ratio, so it means the same on a fabric of any size."""

from typing import NamedTuple

import numpy as np

from lightloom.base.arrays import Bools, Floats
from lightloom.control.steering.nets import Array
from lightloom.control.steering.past import Observation, Past
from lightloom.control.steering.topology import bundles, usable
from lightloom.control.steering.worth import PAYBACK, Outlook
from lightloom.model.plan import NO_RECEIVER

_RECENCY = np.array([4.0, 20.0, 100.0])  # intervals


class Estimate(NamedTuple):
    """The agents' prediction for the coming interval."""

    risk: Floats  # [switch, pod]
    demand: Floats
    spread: Floats  # its standard deviation


def port_features(past: Past, down: Bools) -> Array:
    features = np.empty((*down.shape, 11), np.float32)
    features[..., :5] = 2 * np.sqrt(past.failures)
    features[..., 5:8] = _RECENCY / (_RECENCY + past.quiet[..., None])
    features[..., 8:10] = _RECENCY[:2] / (_RECENCY[:2] + past.rested[..., None])
    features[..., 10] = down
    return features


def traffic_frame(past: Past) -> tuple[Floats, Floats]:
    """The origin and the unit in which a pair's forecast is given."""
    usual = past.traffic[..., 2]
    return usual, past.spread[..., -1] + 0.02 * usual + 1e-4 * (usual.mean() or 1.0)


def pair_features(past: Past) -> Array:
    usual, unit = traffic_frame(past)
    features = np.empty((*usual.shape, 8), np.float32)
    features[..., :4] = (past.traffic[..., [0, 1, 3, 4]] - usual[..., None]) / unit[..., None]
    features[..., 4] = past.spread[..., 0] / unit - 1
    features[..., 5] = 4 * unit / (usual + unit)
    features[..., 6] = np.sqrt(usual / (usual.max(1, keepdims=True) + unit))
    features[..., 7] = 1 / past.matrices
    return np.clip(features, -5, 5)


def pod_features(seen: Observation, estimate: Estimate) -> tuple[Array, Array]:
    """Each pod's features, and the share of its uplinks that goes to each other pod."""
    fabric, demand = seen.fabric, estimate.demand
    working = usable(seen.circuits, seen.down)
    count, failing = bundles(working, estimate.risk)
    sent = np.maximum(demand.sum(1), demand.sum(0))
    busiest = sent.max() or 1.0
    lit = working != NO_RECEIVER
    columns = (
        sent / busiest,
        4 * estimate.spread.sum(1) / busiest,
        2 * np.maximum(demand / busiest - count / fabric.uplinks, 0).sum(1),  # has no circuit of its own
        (count > 0).mean(1),
        3 * np.sqrt((working != seen.circuits).mean(0)),
        3 * np.sqrt((~lit & ~seen.down).mean(0)),
        5 * np.sqrt(failing.sum(1) / fabric.uplinks),
        2 * (estimate.risk * lit).max(0),
        2 * (estimate.risk * ~lit).max(0),
        np.full(fabric.pods, 2 * np.sqrt(fabric.dark_share)),
    )
    return np.array(columns, np.float32).T, (count / fabric.uplinks).astype(np.float32)


def outlook_features(seen: Observation, estimate: Estimate, outlook: Outlook) -> Array:
    """What a change would gain and cost, and signs of whether that gain will last."""
    fabric, traffic, risk = seen.fabric, seen.past.traffic, estimate.risk
    total, stall_s = traffic[..., 2].sum() or 1.0, outlook.stall_s + 1e-3 * fabric.stall_s
    columns = (
        np.log(max(PAYBACK / (outlook.payback + 1e-9), 1e-9)),
        PAYBACK * outlook.traffic_s / stall_s / 2,
        PAYBACK * outlook.risk_s / stall_s / 2,
        PAYBACK * outlook.gain_s / fabric.stall_s / 2,
        outlook.stall_s / fabric.stall_s,
        5 * outlook.slowed,
        5 * outlook.struck,
        5 * np.abs(traffic[..., 0] - traffic[..., 2]).sum() / total,  # the traffic is on the move
        5 * (traffic[..., 0].sum() - traffic[..., 4].sum()) / total,  # it is in a lull or a peak
        2 * (risk * (seen.past.quiet == 0)).sum() / (risk.sum() or 1.0),  # the risks are fresh
    )
    return np.clip(np.array(columns, np.float32), -4, 4)
