# A mixture of experts on 2,048 GPUs, with each group of 32 experts' hosts in one optical domain.
job:
  model: deepseek-v3
  parallel: {pipeline: 16, data: 128, expert: 32}
  sequence: 4096
  batch: 15360
  precision: fp8
gpus: {count: 2048, kind: h200}
scale_up: {size: 32, ports: 8, bandwidth: 400 Gb/s, switch: silicon-photonic}
scale_out: {pod: 256, uplinks: 128, bandwidth: 400 Gb/s, switch: mems}
