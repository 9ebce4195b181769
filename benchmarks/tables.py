"""A million rows through the table reader: python -m benchmarks.tables"""

import time

import numpy as np

from lightloom.formats.tables.table import parse_table

ROWS = 1_000_000


def main():
    rng = np.random.default_rng(0)
    moments = np.datetime_as_string(np.datetime64("2026-01-01T00:00:00") + np.arange(ROWS) // 8)
    values = rng.normal(40, 3, ROWS)
    rows = (
        f"{t},port{i % 8},{v:.3f},{v / 9:.2f}" for i, (t, v) in enumerate(zip(moments, values, strict=True))
    )
    plain = "time,port,bias,power\n" + "\n".join(rows)
    for name, text in [("commas", plain), ("decimal commas", plain.replace(",", ";").replace(".", ","))]:
        start = time.process_time()
        table = parse_table(text, name, {"time": [], "port": [], "bias": [], "power": []})
        columns = table.times("time"), table.text("port"), table.numbers("bias"), table.numbers("power")
        print(f"{name}: {len(columns[0]):,} rows of 4 columns in {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
