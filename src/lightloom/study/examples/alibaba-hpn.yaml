# One pod of Alibaba's HPN. Each NIC has a 200 Gb/s port on each of two planes, so it outlives a link or leaf.
# What HPN calls a segment is a pod here: 1,024 GPUs under 16 leaves, each with 60 uplinks.
job:
  model: gpt-3-175b
  parallel: {tensor: 8, pipeline: 8, order: [tensor, pipeline, data]}
  sequence: 2048
  batch: 7680
gpus: {count: 15360, kind: h800}
scale_up: {topology: switched}
scale_out: {topology: rail-optimised, planes: 2, radix: 128, pod: 1024, uplinks: 960}
runs: 30
