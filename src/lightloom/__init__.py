"""Plan, simulate and protect optical fabrics for AI training."""

from typing import TYPE_CHECKING

# These imports are the public names. A type checker follows them, while Python makes each on first use,
# so that `lightloom --help` does not wait for Numba.
if TYPE_CHECKING:
    from lightloom.base.errors import CheckError as CheckError
    from lightloom.base.errors import InputError as InputError
    from lightloom.chaos.api import checklist as checklist
    from lightloom.chaos.api import run_experiment as run_experiment
    from lightloom.chaos.checklist import Checklist as Checklist
    from lightloom.chaos.experiment_file import read_experiment as read_experiment
    from lightloom.chaos.real.api import run_on_target as run_on_target
    from lightloom.chaos.real.recover import recover as recover
    from lightloom.chaos.verdict import Verdict as Verdict
    from lightloom.collectives.library import algorithm_names as algorithm_names
    from lightloom.collectives.library import build as build
    from lightloom.collectives.library import form_names as form_names
    from lightloom.collectives.replay import replay as replay
    from lightloom.control.circuit.proof import verify as verify
    from lightloom.control.guard import Guard as Guard
    from lightloom.control.reserve.pool import Pool as Pool
    from lightloom.control.reserve.pool import reserve as reserve
    from lightloom.control.steering.agents import load_agents as load_agents
    from lightloom.control.steering.answer import Steering as Steering
    from lightloom.control.steering.api import steer as steer
    from lightloom.control.steering.rules import INFORMED as INFORMED
    from lightloom.control.steering.rules import REACTIVE as REACTIVE
    from lightloom.control.thermal.api import thermal as thermal
    from lightloom.control.triage.api import triage as triage
    from lightloom.diagnosis.api import diagnose as diagnose
    from lightloom.diagnosis.result import Diagnosis as Diagnosis
    from lightloom.formats.steps import read_schedule as read_schedule
    from lightloom.health.faults import Stream as Stream
    from lightloom.health.laser import LaserModel as LaserModel
    from lightloom.learning.env import SteerEnv as SteerEnv
    from lightloom.learning.train import train as train
    from lightloom.model.fabric import Fabric as Fabric
    from lightloom.model.fleet.triage import Triage as Triage
    from lightloom.model.guard import GuardLimits as GuardLimits
    from lightloom.model.plan import Plan as Plan
    from lightloom.model.pods import PodFabric as PodFabric
    from lightloom.model.pods import RouteAction as RouteAction
    from lightloom.model.pods import TopoAction as TopoAction
    from lightloom.model.program import Program as Program
    from lightloom.model.program import Round as Round
    from lightloom.model.ring import Microring as Microring
    from lightloom.model.ring import PowerSchedule as PowerSchedule
    from lightloom.model.schedule import Schedule as Schedule
    from lightloom.model.step import Step as Step
    from lightloom.network.routing.mlu import Routing as Routing
    from lightloom.network.routing.mlu import route as route
    from lightloom.planning.api import plan as plan
    from lightloom.planning.calibration.fit import calibrate as calibrate
    from lightloom.planning.doubling import doubling_schedules as doubling_schedules
    from lightloom.planning.export import export_msccl as export_msccl
    from lightloom.planning.foldfit.packing import pack as pack
    from lightloom.planning.foldfit.plans import fold as fold
    from lightloom.planning.foldfit.plans import plan_demand as plan_demand
    from lightloom.planning.foldfit.switches import schedule_switches as schedule_switches
    from lightloom.planning.online.api import plan_moe as plan_moe
    from lightloom.planning.online.planner import OnlinePlanner as OnlinePlanner
    from lightloom.planning.verdict import check as check
    from lightloom.runtime.execute import Execution as Execution
    from lightloom.runtime.execute import execute as execute
    from lightloom.sim.flow.result import Simulation as Simulation
    from lightloom.sim.pods.episode import draw_episode as draw_episode
    from lightloom.sim.pods.play import Play as Play
    from lightloom.study.design.api import design as design
    from lightloom.study.design.result import Designs as Designs
    from lightloom.study.result import Study as Study
    from lightloom.study.run import run as run
    from lightloom.study.simulate.api import simulate as simulate
    from lightloom.study.sweep.api import Sweep as Sweep
    from lightloom.study.sweep.api import sweep as sweep
else:
    from lightloom.base.lazy import lazy_imports

    # SteerEnv needs an extra, so `import *` and `help` must not touch it.
    __getattr__, __dir__ = lazy_imports(__file__, unlisted=["SteerEnv"])
