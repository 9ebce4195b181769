# A TPU v4 pod: 64 copper cubes of 4x4x4 chips, joined into a torus by 48 optical switches.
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
  switch: mems
  circulators: on
  optics: lr8
scale_out: {topology: clos, bandwidth: 25 Gb/s}
