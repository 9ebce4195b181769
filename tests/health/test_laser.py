import numpy as np
import pytest

from lightloom.health.laser import LaserModel, acceleration, steady_histories, wear_out_histories
from lightloom.health.telemetry import observe


def test_acceleration_is_arrhenius():
    assert acceleration(55) == 1
    assert acceleration(85) == pytest.approx(np.exp(0.6 * 11604.5 * 30 / (328.15 * 358.15)), rel=1e-4)


@pytest.mark.parametrize("temperature_c", [55, 70])
def test_wear_outs_last_as_long_as_their_temperature_allows(temperature_c):
    model = LaserModel(temperature_c=temperature_c)
    histories = wear_out_histories(model, 3000, np.random.default_rng(0))
    lasts_s = np.median(histories.fail_s[histories.fails]) - 86400
    assert lasts_s == pytest.approx(model.warning_s / acceleration(temperature_c), rel=0.1)
    assert histories.fails.mean() == pytest.approx(1 - model.stall_share, abs=0.03)


def test_a_failing_laser_shows_it_on_every_channel():
    model, rng = LaserModel(stall_share=0, warning_s=5 * 86400), np.random.default_rng(1)
    telemetry = observe(model, wear_out_histories(model, 200, rng), rng)
    first, last = (
        {k: v[at] for k, v in telemetry.readings.items()}
        for at in (telemetry.starts[:-1], telemetry.starts[1:] - 1)
    )
    assert np.median(last["bias_ma"] / first["bias_ma"]) == pytest.approx(1.1, abs=0.01)
    assert np.median(first["tx_power_dbm"] - last["tx_power_dbm"]) == pytest.approx(3, abs=0.3)
    assert np.median(first["ber"]) < 1e-7 < 1e-4 < np.median(last["ber"])


def test_heat_alone_raises_the_bias():
    model, rng = LaserModel(), np.random.default_rng(2)
    readings = observe(model, steady_histories(model, 1, 200, rng), rng).readings
    assert np.corrcoef(readings["temperature_c"], readings["bias_ma"])[0, 1] > 0.8
