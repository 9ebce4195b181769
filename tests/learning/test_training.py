from pathlib import Path

import numpy as np
import pytest

jnp = pytest.importorskip("jax.numpy")
pettingzoo_tests = pytest.importorskip("pettingzoo.test")

from lightloom.base import extras  # noqa: E402
from lightloom.control.steering.agents import load_agents  # noqa: E402
from lightloom.control.steering.features import port_features  # noqa: E402
from lightloom.control.steering.nets import change_logit, choices, failure_logits, new_weights  # noqa: E402
from lightloom.learning import curriculum, ppo, train  # noqa: E402
from lightloom.learning.env import SteerEnv  # noqa: E402
from lightloom.learning.rollout import NOISE, draw_examples, explore  # noqa: E402
from lightloom.model.pods import PodFabric  # noqa: E402


@pytest.fixture
def tiny(monkeypatch):
    """One small shape, so that JAX compiles once for all these tests."""
    monkeypatch.setattr(curriculum, "SHAPES", ((4, 8),))
    monkeypatch.setattr(train, "_SAVE_EVERY", 1)


def small_env():
    return SteerEnv(PodFabric(pods=4, uplinks=8), traffic="experts", intervals=6)


def course(**changes):
    settings = {"updates": 20, "seed": 0, "families": curriculum.TRAINED_FAMILIES, "progressive": True}
    return curriculum.Curriculum(**settings | changes, traces=(), trace_share=0.0, record=None)


@pytest.mark.filterwarnings("error")
def test_the_environment_passes_pettingzoos_tests():
    pettingzoo_tests.parallel_api_test(small_env(), num_cycles=20)
    pettingzoo_tests.parallel_seed_test(small_env)


def test_the_agents_play_the_environment():
    env = small_env()
    env.reset(seed=3)
    while env.agents:
        observations, rewards, _, truncated, infos = env.step(
            dict(zip(env.agents, load_agents().act(env.seen), strict=True))
        )
        assert env.observation_space("topo").contains(observations["topo"])
        assert rewards["route"] == -infos["topo"]["cost"] <= 0
    assert all(truncated.values())


def test_numpy_and_jax_run_the_same_network_whatever_the_pods_order():
    env, weights = small_env(), load_agents().weights
    env.reset(seed=1)
    ports = port_features(env.seen.past, env.seen.down) + np.random.default_rng(0).random(
        (8, 4, 11), np.float32
    )
    logits = failure_logits(np, weights, ports)
    assert np.allclose(failure_logits(jnp, weights, jnp.array(ports)), logits, atol=1e-4)
    assert np.allclose(
        failure_logits(np, weights, ports[:, [2, 0, 3, 1]]), logits[:, [2, 0, 3, 1]], atol=1e-4
    )


def test_families_come_in_one_at_a_time():
    assert [len(course().stage(update)) for update in range(0, 12, 2)] == [0, 1, 2, 3, 4, 4]
    assert len(course(progressive=False).stage(0)) == 4


@pytest.mark.usefixtures("tiny")
def test_ppo_moves_towards_rewarded_choices():
    rng, episodes = np.random.default_rng(0), course().episodes(19)
    weights = new_weights(rng)
    decisions, _ = explore(train.Agents(weights), episodes, rng)
    rewarded = np.stack([-decisions.acted, decisions.noise[..., 0, 1] / np.float32(NOISE)], -1)
    decisions = decisions._replace(advantage=rewarded)
    weights, _, _ = ppo.update(
        weights, ppo.new_moments(weights), decisions, draw_examples(episodes, rng), 1.0
    )
    weights = {name: np.array(array) for name, array in weights.items()}
    chosen = choices(np, weights, "topo", *decisions[:2])
    assert chosen[..., 1].min() > 0.005
    assert (change_logit(np, weights, decisions.outlook, chosen[..., 0]) - decisions.logit).mean() < 0


@pytest.mark.usefixtures("tiny")
def test_an_interrupted_run_resumes_to_the_same_weights(cli, monkeypatch):
    cli("train", "--updates", 3, "--out", "whole.npz")
    calls = iter([explore, explore])

    def interrupted(*arguments):
        for call in calls:
            return call(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(train, "explore", interrupted)
        assert cli("train", "--updates", 3).status == 130
    assert "another run" in cli("train", "--updates", 3, "--seed", 1).refusal
    assert cli("train", "--updates", 3, "--json").json["resumed_at"] == 2
    assert Path("agents.npz").read_bytes() == Path("whole.npz").read_bytes()
    assert not Path("agents.npz.partial").exists()


@pytest.mark.usefixtures("tiny")
def test_fine_tuning_on_a_users_traces_gives_weights_that_steer(cli):
    np.save("traffic.npy", np.random.default_rng(0).random((30, 3, 3)))
    np.save("demand.npy", np.ones((3, 3)))
    Path("events.csv").write_text("time_s,pod,port\n0,0,1\n120,0,1\n600,2,3\n")
    options = "--start", "shipped", "--traffic", "traffic.npy", "--history", "events.csv"
    assert "Wrote agents.npz" in cli("train", "--updates", 1, *options).out
    tuned, shipped = load_agents("agents.npz").weights, load_agents().weights
    assert 0 < max(np.abs(tuned[name] - shipped[name]).max() for name in tuned) < 0.05
    assert cli("steer", "demand.npy", "--weights", "agents.npz").status == 0


def test_a_missing_extra_is_named_with_its_command(cli, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert 'pip install ".[train]"' in cli("train").refusal


@pytest.mark.parametrize("page", ["route.md", "steer.md", "train.md"])
def test_the_documented_examples_run(page, capsys):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    exec(text.split("```python\n")[1].split("```")[0], {})
    assert "0." in capsys.readouterr().out
