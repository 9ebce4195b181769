"""The settings that the guard shares with its circuit."""

from typing import NamedTuple

from lightloom.base.units import parse_count

HIT, UNSCORED, MISS = 1, 0, -1
FULL_CONFIDENCE = 255
_LARGEST = 4095


class GuardLimits(NamedTuple):
    """A tuple, so that kernels can take it. Times are in cycles of the controller."""

    max_age: int = 2  # cycles for which a prediction stays fresh after the one in which it came
    min_confidence: int = 128
    hold: int = 3  # good cycles in a row before a prediction passes
    record_max: int = 15  # a hit adds 1 to the record, up to this
    trust_at: int = 8
    drop_below: int = 4
    miss_cost: int = 2
    start_record: int = 0

    @property
    def silence_bound(self) -> int:
        """The deployed policy acts by this cycle of silence from the predictor."""
        return self.max_age + 1

    @property
    def miss_bound(self) -> int:
        """It acts by this miss, counted since the last hit."""
        return (self.record_max - self.drop_below) // self.miss_cost + 1

    @property
    def recovery_bound(self) -> int:
        """Predictions pass again by this cycle, if each one brings a sound prediction and a hit."""
        return self.trust_at + self.hold - 1

    def checked(self) -> "GuardLimits":
        parse_count(self.max_age, "max_age", 0, _LARGEST)
        parse_count(self.min_confidence, "min_confidence", 0, FULL_CONFIDENCE)
        parse_count(self.hold, "hold", 1, _LARGEST)
        parse_count(self.record_max, "record_max", 1, _LARGEST)
        parse_count(self.trust_at, "trust_at", 1, self.record_max)
        parse_count(self.drop_below, "drop_below", 1, self.trust_at)
        parse_count(self.miss_cost, "miss_cost", 1, self.record_max)
        parse_count(self.start_record, "start_record", 0, self.record_max)
        return self
