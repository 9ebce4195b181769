# A TPU v4 pod: 64 copper cubes of 4x4x4 chips, joined into a torus by 48 optical switches.
# The job takes 48 of them, and any of the others can be switched in as a spare.
job:
  model: llama-3.1-70b
  parallel: {tensor: 32, data: 96}
  sequence: 4096
  batch: 1536
gpus: {count: 3072, kind: tpu-v4, per_server: 4}
scale_up:
  topology: torus
  size: 4096
  bandwidth: 50 GB/s
  switch: mems
  circulators: on
  optics: lr8
scale_out: {topology: clos, bandwidth: 25 Gb/s}
