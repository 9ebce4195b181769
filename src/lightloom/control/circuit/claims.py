"""What the guard's circuit must do, as a second circuit that watches its pins."""

from amaranth import Cat, ClockSignal, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib.wiring import In

from lightloom.control.circuit.design import MODULE_NAME, GuardCircuit
from lightloom.model.guard import GuardLimits


def describe_claims(limits: GuardLimits) -> dict[str, str]:
    return {
        "one_of_two": "The output is the deployed action, or else the latest predicted one.",
        "never_stale": f"The deployed policy acts by cycle {limits.silence_bound} of silence.",
        "never_unsure": "It acts in the very cycle in which an invalid or unsure prediction arrives.",
        "poor_record": f"It acts by miss {limits.miss_bound} since the last hit.",
        "hysteresis": f"Once it acts, it does so for at least {limits.hold} cycles.",
        "reopens": f"Predictions pass by cycle {limits.recovery_bound} of sound ones and hits.",
    }


class ClaimMonitor:
    """Each claim rests on the guard's inputs, `action` and `passing` alone.

    Induction also needs lemmas that tie the guard's registers to the monitor's. They are proved with the
    claims, and never assumed.
    """

    def __init__(self, circuit: GuardCircuit) -> None:
        self.module = Module()
        self._limits = limits = circuit.limits
        self._lemmas: list[Value] = []
        members = circuit.signature.members
        self._pin = {name: Signal(member.shape, name=name) for name, member in members.items()}
        wires = {f"{'i' if members[name].flow == In else 'o'}_{name}": pin for name, pin in self._pin.items()}
        self.module.submodules.guard = Instance(
            MODULE_NAME, i_clk=ClockSignal(), i_rst=ResetSignal(), **wires
        )

        passing = self._pin["passing"]
        claims = {
            "one_of_two": self._pin["action"] == Mux(passing, self._latest_action(), self._pin["deployed"]),
            "never_stale": ~passing | (self._silence() < limits.silence_bound),
            "never_unsure": ~passing | self._latest_is_sound(),
            "poor_record": ~passing | (self._misses() < limits.miss_bound),
            "hysteresis": ~passing | self._may_pass_again(),
            "reopens": passing | (self._good_run() < limits.recovery_bound),
        }
        claims["claims_hold"] = Cat(*claims.values()).all()
        claims["all_hold"] = Cat(claims["claims_hold"], *self._lemmas).all()
        outputs = {name: Signal(name=name) for name in claims}
        self.module.d.comb += [outputs[name].eq(value) for name, value in claims.items()]
        self.ports = [*(self._pin[name] for name in members if members[name].flow == In), *outputs.values()]

    def _count(
        self, name: str, top: int, clear: Value, step: Value | int, init: int = 0
    ) -> tuple[Signal, Value]:
        """A counter that stops at `top`: its value before this cycle, and with it."""
        before = Signal(range(top + 1), name=name, init=init)
        now = Mux(clear, 0, Mux(before == top, top, before + step))
        self.module.d.sync += before.eq(now)
        self._lemmas.append(before <= top)
        return before, now

    def _latest(self, register: str, value: Value) -> Value:
        before = Signal(len(value), name=f"seen_{register}")
        now = Mux(self._pin["arrived"], value, before)
        self.module.d.sync += before.eq(now)
        self._lemmas.append(before == self._pin[register])
        return now

    def _latest_action(self) -> Value:
        return self._latest("held", self._pin["predicted"])

    def _is_sound(self) -> Value:
        return self._pin["valid"] & (self._pin["confidence"] >= self._limits.min_confidence)

    def _latest_is_sound(self) -> Value:
        return self._latest("sound", self._is_sound())

    def _silence(self) -> Value:
        bound = self._limits.silence_bound
        before, now = self._count("silence", bound, self._pin["arrived"], 1, init=bound)
        self._lemmas.append(before == self._pin["age"])
        return now

    def _misses(self) -> Value:
        limits, pin = self._limits, self._pin
        before, now = self._count("misses", limits.miss_bound, pin["scored"] & pin["hit"], pin["scored"])
        self._lemmas.append(
            (pin["record"] == 0) | (pin["record"] + before * limits.miss_cost <= limits.record_max)
        )
        return now

    def _may_pass_again(self) -> Value:
        hold, streak = self._limits.hold, self._pin["streak"]
        closed, _ = self._count("closed", hold, self._pin["passing"], 1, init=hold)
        self._lemmas.append(Mux(closed == 0, streak == hold, streak < closed))
        return (closed == 0) | (closed == hold)

    def _good_run(self) -> Value:
        limits, pin = self._limits, self._pin
        good = pin["arrived"] & self._is_sound() & pin["scored"] & pin["hit"]
        before, now = self._count("good_run", limits.recovery_bound, ~good, 1)
        earned = (pin["record"] >= limits.trust_at) & (pin["streak"] + limits.trust_at > before)
        self._lemmas.append(Mux(before < limits.trust_at, pin["record"] >= before, earned))
        return now
