import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lightloom.base.errors import InputError
from lightloom.formats.cluster_file import read_cluster
from lightloom.formats.yaml_file import read_yaml
from lightloom.spec.cluster import ClusterFile

LEAST = {
    "job": {"model": "llama-3.1-8b", "parallel": {"tensor": 2, "pipeline": 4, "data": 8}},
    "gpus": {"count": 64},
}


def changed(**changes):
    """The least file with more keys; `job__zero=3` sets job.zero."""
    content = copy.deepcopy(LEAST)
    for path, value in changes.items():
        *sections, key = path.split("__")
        place = content
        for section in sections:
            place = place.setdefault(section, {})
        place[key] = value
    return content


def test_the_listed_defaults_are_those_in_force():
    cluster = read_cluster(LEAST)
    defaults = {default.name: default.value for default in cluster.defaults}
    assert all(default.source for default in cluster.defaults)
    assert not {"job.model", "gpus.count", "job.parallel.data"} & set(defaults)
    keys = (
        "job.sequence",
        "job.batch",
        "job.zero",
        "scale_up.bandwidth",
        "scale_out.relock",
        "scale_out.uplinks",
        "runs",
    )
    again = read_cluster(changed(**{key.replace(".", "__"): defaults[key] for key in keys}))
    assert (again.job, again.scale_up, again.scale_out) == (cluster.job, cluster.scale_up, cluster.scale_out)
    assert {default.name for default in again.defaults} == set(defaults) - set(keys)


def test_a_file_as_people_save_it(tmp_path):
    text = "JOB:\r\n  Model: Llama-3.1-8B\r\n\r\n"
    text += "  Parallel: {Tensor: 2, pipeline: '4', data: 08}\r\nGPUs:\r\n  count: 64.0\r\nscale-up:\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode("utf-8-sig"))
    assert read_cluster(tmp_path / "c.yaml") == read_cluster(LEAST)


def test_tier_keys_override_the_catalogue():
    tier = read_cluster(
        changed(
            scale_out={
                "radix": 64,
                "relock": "1 ms",
                "oversubscription": "4:1",
                "prices": {"optical_port": "$1,200"},
            }
        )
    ).scale_out
    assert (tier.switch.ports, tier.switch.reconfig_s, tier.ports) == (64, pytest.approx(0.026), 64)
    assert tier.costs["optical_port"].price_usd == 1200


@pytest.mark.parametrize("order", ["tp-cp-pp-dp", "TP, PP, DP", ["tensor", "pipeline", "expert", "data"]])
def test_an_order_is_filled_in(order):
    filled = read_cluster(changed(job__parallel__order=order)).job.parallel.order
    assert len(filled) == 5
    assert [axis for axis in filled if axis != "context"] == ["tensor", "pipeline", "expert", "data"]


def test_a_topology_decides_the_usual_switch():
    cluster = read_cluster(changed(scale_up__topology="Circuits", scale_out__topology="rail-only"))
    assert (cluster.scale_up.switch.name, cluster.scale_up.topology) == ("mems", "Circuits")
    assert (cluster.scale_out.switch, cluster.scale_out.oversubscription) == (None, 1)


def test_a_key_of_a_part_that_the_tier_lacks_is_not_read():
    tier = {"relock": 0, "prices": {"optical_port": "unknown"}}
    assert read_cluster(changed(scale_up=tier)).scale_up == read_cluster(LEAST).scale_up
    with pytest.raises(InputError, match=r"scale_out\.relock: 0 has no unit"):
        read_cluster(changed(scale_out=tier))


def test_the_ends_of_a_pipeline_take_the_shortfall_of_layers():
    big = changed(job__model="llama-3.1-405b", job__parallel={"tensor": 4, "pipeline": 16}, job__interleave=8)
    assert read_cluster(big).job.layers == (0, *[1] * 126, 0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scale_up__bandwidth": "800 Gb"}, "scale_up.bandwidth: '800 Gb' is not a rate"),
        ({"scale_up__bandwidth": 800}, "has no unit"),
        ({"scale_up__bandwidth": "400 b/s"}, "too small"),
        ({"job__checkpoint__write": 30}, "job.checkpoint.write: 30 has no unit"),
        ({"job__sequense": 4096}, "Did you mean 'sequence'"),
        ({"job__model": "llama-70b"}, "Did you mean 'llama-3.1-70b'"),
        ({"job__model": "absent/config.json"}, "cannot be read"),
        ({"scale_out__switch": "memz"}, "Did you mean 'mems'"),
        ({"gpus__count": 128}, "Set data to 16, or gpus.count to 64"),
        ({"gpus__count": 10**12}, "gpus.count: 1000000000000 is out of range"),
        ({"gpus__count": None}, "gpus.count: is missing"),
        ({"job__batch": 100}, "such as 104"),
        ({"job__batch": 2**24}, "counts sequences"),
        ({"job__parallel__expert": 2}, "It has none"),
        ({"job__layers": [8, 8, 8, 7]}, "add up to 32"),
        ({"job__interleave": 16}, "more chunks"),
        ({"job__trace": "x.txt"}, "job.model: has no effect"),
        ({"scale_out": {"uplinks": 16, "oversubscription": 2}}, "Give only one"),
        ({"scale_out": {"pod": 4}}, "do not hold a scale-up domain"),
        ({"gpus": yaml.safe_load("{count: 16,384}")}, "a comma ends a value"),
        ({"job__parallel__order": "tp-dp"}, "job.parallel.order: leaves out pipeline"),
        ({"job__parallel__order": "tp-dp-pp-tp"}, "names tensor twice"),
        ({"runs": 1}, "from 2 to"),
        ({"gpus": 64}, "gpus: needs keys and values"),
    ],
)
def test_refusals_say_what_to_repair(changes, words):
    with pytest.raises(InputError) as refusal:
        read_cluster(changed(**changes))
    assert words in str(refusal.value)
    assert "\n" not in str(refusal.value)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}, *a{i - 1}]\n" for i in range(1, 40))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BOMB, "fewer aliases"),
        ("a: &a [*a]", "fewer aliases"),
        ("days: 1\nruns: 2\ndays: 3", "line 3 repeats the key 'days' of line 1"),
        ("a: !!python/object/apply:math.sqrt [4]", "not valid YAML"),
        ("a:\n\tb: 1", "not tabs"),
        ("[" * 5000, "not valid YAML"),
        ("a: 2024-13-45", "not valid YAML"),
        ("#" * 300_000, "over the limit"),
    ],
    ids=range(8),
)
def test_unsafe_or_broken_yaml_is_refused(tmp_path, text, words):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=words):
        read_yaml(tmp_path / "c.yaml")


def test_modest_aliases_and_merges_work(tmp_path):
    text = "a: &shared {radix: 64, hop: 1 us}\nb: {<<: *shared, radix: 32}"
    (tmp_path / "c.yaml").write_text(text)
    assert read_yaml(tmp_path / "c.yaml") == yaml.safe_load(text)


KEYS = [
    f"{section.name}__{key.name}"
    for section in ClusterFile.declared().values()
    if isinstance(section.kind, type)
    for key in section.kind.declared().values()
]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(KEYS),
    SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(SCALARS, SCALARS, max_size=2),
)
def test_any_value_is_read_or_refused(key, value):
    try:
        assert read_cluster(changed(**{key: value})).job.parallel.ranks == 64
    except InputError as error:
        assert ": " in str(error)
