# The same cubes, cabled for good into slices of 128 chips. One dead server stops its whole slice.
job:
  model: llama-3.1-70b
  parallel: {tensor: 32, data: 96}
  sequence: 4096
  batch: 1536
gpus: {count: 3072, kind: tpu-v4, per_server: 4}
scale_up:
  topology: torus
  size: 128
  bandwidth: 50 GB/s
scale_out: {topology: clos, bandwidth: 25 Gb/s}
