# The rival of llama-70b's circuit-switched domains: the same ports, cabled once with copper.
job:
  model: llama-3.1-70b
  parallel: {tensor: 8, pipeline: 8, data: 32}
  sequence: 8192
  batch: 2048
  checkpoint: {write: 30 s, restart: 5 min}
gpus: {count: 2048, kind: h100, per_server: 8}
scale_up: {topology: cabled, size: 32, ports: 4, bandwidth: 800 Gb/s}
scale_out: {pod: 256, uplinks: 128, bandwidth: 400 Gb/s, switch: mems}
