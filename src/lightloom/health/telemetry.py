"""What a module's monitors report of its hidden state. Every figure here is an assumption."""

import numpy as np
from scipy.special import ndtr, ndtri

from lightloom.health.laser import REFERENCE_C, Histories, LaserModel
from lightloom.model.fleet.telemetry import Telemetry


def observe(model: LaserModel, histories: Histories, rng: np.random.Generator) -> Telemetry:
    """Bias climbs with wear and with heat. Late in a wear-out the light falls, and errors follow."""
    samples = np.diff(histories.starts)

    def each_laser(mean: float, spread: float) -> np.ndarray:
        return np.repeat(rng.normal(mean, spread, len(samples)), samples)

    def noise(spread: float) -> np.ndarray:
        return rng.normal(0, spread, len(histories.wear))

    warmer_k = histories.temperature_c - REFERENCE_C
    bias_ma = each_laser(50, 4) * (1 + model.bias_limit) ** histories.wear
    bias_ma *= np.exp(each_laser(0.005, 0.001) * warmer_k + noise(0.003))
    faded = np.maximum(histories.wear, 0) ** 4
    power_dbm = each_laser(2, 0.5) - model.power_limit_db * faded - 0.01 * warmer_k + noise(0.05)
    # The signal's Q factor falls with the light, and meets the FEC limit as the laser fails.
    q_new = each_laser(5.6, 0.2)
    q = q_new * (-ndtri(model.ber_limit) / q_new) ** faded - 0.005 * warmer_k
    return Telemetry(
        ids=[f"laser-{i}" for i in range(len(samples))],
        starts=histories.starts,
        time_s=histories.time_s,
        readings={
            "temperature_c": histories.temperature_c + noise(0.2),
            "bias_ma": bias_ma,
            "tx_power_dbm": power_dbm,
            "ber": ndtr(-q) * 10 ** noise(0.1),
        },
    )
