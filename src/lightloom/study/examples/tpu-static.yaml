# The same TPU v4 pod with its cubes cabled to each other, so that no spare cube can be switched in.
job:
  model: llama-3.1-70b
  parallel: {tensor: 16, data: 256}
  sequence: 4096
  batch: 2048
  zero: 3
gpus: {count: 4096, kind: a100, per_server: 4}
scale_up:
  topology: torus
  size: 4096
  bandwidth: 50 GB/s
scale_out: {topology: clos, bandwidth: 25 Gb/s}
