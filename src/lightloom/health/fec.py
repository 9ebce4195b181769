"""RS(544,514), the forward error correction of PAM4 Ethernet, under independent bit errors."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from lightloom.base.arrays import Floats

SYMBOLS, SYMBOL_BITS, CORRECTABLE = 544, 10, 15
CODEWORD_BYTES = 640  # of frames, after 256b/257b transcoding
SMALLEST_FRAME_BYTES = 80  # with its gap, as SONiC counts it: eight to a codeword
PRE_FEC_LIMIT = 2.4e-4
_FEWEST_FITTED = 10  # a bin with no more codewords is too noisy
_SUMMED_BINS = np.arange(16, 22)


def codeword_error_ratio(ber: ArrayLike) -> Floats:
    """The share of codewords with more bad symbols than the code corrects."""
    bad_symbol = -np.expm1(SYMBOL_BITS * np.log1p(-np.asarray(ber, float)))
    return bdtrc(CORRECTABLE, SYMBOLS, bad_symbol)


def interleave(bytes_per_s: float) -> int:
    """How many codewords are woven together on the wire, and so lost together."""
    return 4 if bytes_per_s >= 100e9 else 2 if bytes_per_s >= 25e9 else 1


def frame_loss_ratio(cer: ArrayLike, bytes_per_s: float, frame_bytes: float = SMALLEST_FRAME_BYTES) -> Floats:
    """The share of frames that touch a lost codeword."""
    touched = interleave(bytes_per_s) + frame_bytes / CODEWORD_BYTES
    return np.minimum(np.asarray(cer, float) * touched, 1.0)


def lost_codewords_per_s(ber: ArrayLike, bytes_per_s: float) -> Floats:
    return codeword_error_ratio(ber) * bytes_per_s / CODEWORD_BYTES


def extrapolated_error_ratio(histogram: Floats) -> float:
    """The share of codewords lost, from `histogram[k]` with k bad symbols; NaN if too few bins are filled.

    As in SONiC, a straight line through the logarithms of bins 1 to 15 is summed over bins 16 to 21.
    """
    symbols = np.flatnonzero(histogram[1:] > _FEWEST_FITTED) + 1
    if len(symbols) < 2 or not histogram[0] > 0:
        return np.nan
    decades, spread = np.log10(histogram[symbols] / np.nansum(histogram)), symbols - symbols.mean()
    line = decades.mean() + (spread @ decades) / (spread @ spread) * (_SUMMED_BINS - symbols.mean())
    return min(float(np.sum(10 ** np.minimum(line, 0))), 1.0)
