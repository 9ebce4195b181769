# Rings that bypass dead servers, as in InfiniteHBD: switching transceivers reach two servers either way.
# The prices are its authors', from memory: a module with its fibre, and one end of 800 Gb/s of copper.
job:
  model: llama-3.1-405b
  parallel: {tensor: 32, pipeline: 4, data: 32}
  batch: 2048
gpus: {count: 4096, kind: b200, per_server: 4}
scale_up:
  topology: ring
  size: 32
  ports: 8
  bandwidth: 800 Gb/s
  bypass: 2
  prices: {pluggable: 606.80, copper: 49.90}
  power: {pluggable: 12}
scale_out: {topology: clos}
