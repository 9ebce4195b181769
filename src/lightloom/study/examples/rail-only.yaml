# Rail-only: GPU r of every 256-GPU domain joins switch r, and nothing joins the rails.
job:
  model: gpt-3-175b
  parallel: {tensor: 8, pipeline: 16}
  sequence: 2048
  batch: 16384
gpus: {count: 32768}
scale_up: {topology: switched, size: 256}
scale_out: {topology: rail-only, radix: 128}
runs: 30
