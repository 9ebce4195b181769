from math import comb

import pytest

from lightloom.health.fec import codeword_error_ratio, frame_loss_ratio, lost_codewords_per_s
from lightloom.health.optics import ber_at_margin

RATE = 100e9  # 800 Gb/s


def two_digits(value):
    return float(f"{value:.1e}")


@pytest.mark.parametrize(
    ("ber", "cer", "flr", "between_s"),
    [
        (1e-4, 1.4e-18, 5.6e-18, 150 * 365.25 * 86400),
        (2.4e-4, 8.2e-13, 3.4e-12, 2.2 * 3600),
        (3e-4, 2.1e-11, 8.8e-11, 300),
        (4e-4, 1.3e-9, 5.4e-9, 4.9),
        (5e-4, 2.8e-8, 1.2e-7, 0.23),
        (1e-3, 1.5e-4, 6.3e-4, 42e-6),
        (2e-3, 7.9e-2, 0.33, 81e-9),
    ],
)
def test_the_fec_table(ber, cer, flr, between_s):
    assert two_digits(codeword_error_ratio(ber)) == cer
    assert frame_loss_ratio(codeword_error_ratio(ber), RATE) == pytest.approx(flr, rel=0.045, abs=0)
    assert 1 / lost_codewords_per_s(ber, RATE) == pytest.approx(between_s, rel=0.03)


@pytest.mark.parametrize("ber", [1e-5, 3e-4, 2e-3, 1e-2])
def test_codeword_errors_match_the_plain_sum(ber):
    bad = 1 - (1 - ber) ** 10
    plain = sum(comb(544, k) * bad**k * (1 - bad) ** (544 - k) for k in range(16, 545))
    assert codeword_error_ratio(ber) == pytest.approx(plain, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("margin_db", "ber"), [(2, 2.4e-8), (1, 6.5e-6), (0.5, 4.8e-5), (0, 2.4e-4), (-0.5, 8.8e-4), (-1, 2.5e-3)]
)
def test_the_optics_table(margin_db, ber):
    assert two_digits(ber_at_margin(margin_db)) == ber


def test_one_decibel_spans_the_cliff():
    assert [*map(two_digits, codeword_error_ratio(ber_at_margin([0.5, -0.5, -1])))] == [1.4e-23, 3.5e-5, 0.28]
