"""What a study says of settings that do not go together."""

import pytest

from lightloom.formats.cluster_file import read_cluster
from lightloom.study.flags import warnings_about
from lightloom.study.place import place


def warned(kind="h100", **job):
    job = {"model": "llama-3.1-8b", "parallel": {"tensor": 8}, **job}
    return " ".join(warnings_about(*place(read_cluster({"job": job, "gpus": {"count": 64, "kind": kind}}))))


@pytest.mark.parametrize(
    ("kind", "precision", "lacks"),
    [("a100", "fp8", True), ("h100", "fp4", True), ("h100", "fp8", False), ("b200", "fp4", False)],
)
def test_a_precision_that_the_gpu_lacks(kind, precision, lacks):
    assert (f"no {precision} arithmetic" in warned(kind, precision=precision)) == lacks


def test_a_replica_that_holds_only_a_shard_cannot_be_dropped():
    pairs = {"method": "drop-replica", "replicas": 2}
    assert "job.parallel.shard: 4" in warned(recovery=pairs)
    assert not warned(recovery=pairs, parallel={"tensor": 8, "shard": 4})
    assert not warned(recovery=pairs, zero=0)
