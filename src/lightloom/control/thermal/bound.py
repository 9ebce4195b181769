"""ThermaLead's guarantee. docs/thermal.md gives its conditions and its proof."""

import math

from lightloom.control.thermal.plant import STEP_S
from lightloom.model.ring import Microring


def detuning_bound_k(ring: Microring, forecast_error_w: float, gain: float, noise_k: float = 0.0) -> float:
    """The most that any ring is detuned, if no forecast of power and no sensor is wrong by more than this.

    It is infinite if the tracker is too slow to keep up with such errors.
    """
    lags = ((ring.die_k_per_w, ring.die_tau_s), (ring.package_k_per_w, ring.package_tau_s))
    # In one step, the error may swing from one extreme to the other.
    drift_k = 2 * forecast_error_w * sum(k_per_w * -math.expm1(-STEP_S / tau_s) for k_per_w, tau_s in lags)
    leak = 2 * ring.crosstalk
    if drift_k > (1 - leak) * ring.tracker_k_per_s * STEP_S:
        return math.inf
    return (drift_k / gain + (1 + leak) * noise_k) / (1 - leak)
