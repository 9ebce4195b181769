"""From optical power to bit errors: Gray-coded PAM4 limited by thermal noise, with no error floor."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfc, erfcinv

from lightloom.base.arrays import Floats
from lightloom.health.fec import PRE_FEC_LIMIT

# A DR4 module reports loss of signal at -15 dBm, and is rated down to -5.9 dBm.
LOSS_OF_SIGNAL_MARGIN_DB = -9.1
_PAM4 = 3 / 8
_AT_SENSITIVITY = float(erfcinv(PRE_FEC_LIMIT / _PAM4))


def ber_at_margin(margin_db: ArrayLike) -> Floats:
    """The pre-FEC bit error ratio, with the received power this far over the receiver's sensitivity."""
    return _PAM4 * erfc(_AT_SENSITIVITY * 10 ** (np.asarray(margin_db, float) / 10))
