import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from lightloom.base.records import pack_records, unpack_records
from lightloom.model.step import Step


@dataclass
class Stranger:
    value: int


def test_records_come_back_equal_and_still_shared():
    step = Step.shifts(8, [1, 3], [10.0, 20.5])
    first, second, rest = unpack_records(pack_records((step, step, {"a": np.float64(1.5), "f": print})))
    assert first is second and rest == {"a": 1.5, "f": None}
    assert all(map(np.array_equal, first.transfers(), step.transfers()))


@pytest.mark.parametrize("packed", [pickle.dumps(print), pack_records(Stranger(1))])
def test_nothing_but_the_models_records_is_built(packed):
    with pytest.raises(pickle.UnpicklingError, match="refused"):
        unpack_records(packed)
