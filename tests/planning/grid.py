"""The reference grid of Harvest completion times."""

import csv

from lightloom.model.fabric import Fabric


def grid_rows(reference):
    with (reference / "harvest_grid.csv").open() as file:
        return list(csv.DictReader(file))


def fabric_of(row):
    times = {key: float(row[key]) for key in ("startup_s", "hop_s", "reconfig_s")}
    return Fabric(
        nodes=int(row["nodes"]), ports=int(row["ports"]), bytes_per_s=float(row["gbps"]) * 1e9 / 8, **times
    )


def grid_cells(reference):
    """(collective, bytes, fabric) -> the best Harvest time over all algorithms."""
    cells = {}
    for row in grid_rows(reference):
        key = (row["collective"], float(row["bytes"]), fabric_of(row))
        cells[key] = min(cells.get(key, float("inf")), float(row["harvest_s"]))
    return cells


def usual_fabric(nodes, ports, reconfig_s=1e-5):
    return Fabric(
        nodes=nodes, ports=ports, bytes_per_s=1e11, startup_s=5e-7, hop_s=5e-7, reconfig_s=reconfig_s
    )
