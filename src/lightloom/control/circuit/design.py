"""The guard as hardware: the machine of `guard.guard_step`, with a switch between the two actions."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib.wiring import Component, In, Out

from lightloom.model.guard import FULL_CONFIDENCE, GuardLimits

MODULE_NAME = "lightloom_guard"


class GuardCircuit(Component):  # type: ignore[misc]
    """`action` follows the inputs within the cycle, so that a bad prediction is never let through once.

    The registers are outputs too, for monitoring and for the proof.
    """

    def __init__(self, limits: GuardLimits, action_bits: int) -> None:
        self.limits = limits
        super().__init__(
            {
                "arrived": In(1),
                "valid": In(1),
                "confidence": In(range(FULL_CONFIDENCE + 1)),
                "predicted": In(action_bits),
                "deployed": In(action_bits),
                "scored": In(1),
                "hit": In(1),
                "action": Out(action_bits),
                "passing": Out(1),
                "held": Out(action_bits),
                "age": Out(range(limits.max_age + 2), init=limits.max_age + 1),
                "sound": Out(1),
                "record": Out(range(limits.record_max + 1), init=limits.start_record),
                "trusted": Out(1),
                "streak": Out(range(limits.hold + 1)),
            }
        )

    def elaborate(self, _: object) -> Module:
        m = Module()

        def register(state: Signal, value: Value) -> Signal:
            """Store `value` at the clock edge, and give it a name for use in this cycle."""
            now = Signal(state.shape(), name=f"{state.name}_now")
            m.d.comb += now.eq(value)
            m.d.sync += state.eq(now)
            return now

        held = register(self.held, self.next_held())
        age = register(self.age, self.next_age())
        sound = register(self.sound, self.next_sound())
        record = register(self.record, self.next_record())
        needed = Mux(self.trusted, self.limits.drop_below, self.limits.trust_at)
        trusted = register(self.trusted, record >= needed)
        streak = register(self.streak, self.next_streak((age <= self.limits.max_age) & sound & trusted))
        m.d.comb += self.passing.eq(streak == self.limits.hold)
        m.d.comb += self.action.eq(self.switch(held))
        return m

    def next_held(self) -> Value:
        return Mux(self.arrived, self.predicted, self.held)

    def next_age(self) -> Value:
        return Mux(self.arrived, 0, count_up(self.age, self.limits.max_age + 1))

    def next_sound(self) -> Value:
        return Mux(self.arrived, self.valid & (self.confidence >= self.limits.min_confidence), self.sound)

    def next_record(self) -> Value:
        cost = self.limits.miss_cost
        missed = Mux(self.record > cost, self.record - cost, 0)
        return Mux(
            self.scored, Mux(self.hit, count_up(self.record, self.limits.record_max), missed), self.record
        )

    def next_streak(self, good: Value) -> Value:
        return Mux(good, count_up(self.streak, self.limits.hold), 0)

    def switch(self, held: Value) -> Value:
        return Mux(self.passing, held, self.deployed)


def count_up(counter: Value, top: int) -> Value:
    return Mux(counter < top, counter + 1, top)
