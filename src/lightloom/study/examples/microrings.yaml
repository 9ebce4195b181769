# A mixture of experts whose scale-up links use microrings beside the GPUs.
# The rings and their feedback loop are those of the model in arXiv:2608.24637.
job:
  model: deepseek-v3
  parallel: {pipeline: 16, data: 64, expert: 32}
  sequence: 4096
  batch: 7680
  precision: fp8
gpus: {count: 1024, kind: h200}
scale_up: {size: 32, ports: 4, bandwidth: 800 Gb/s, switch: silicon-photonic}
scale_out: {pod: 256, uplinks: 128, bandwidth: 400 Gb/s, switch: mems}
faults:
  rings: {tracker: 62.5 K/s, jitter: 1 ms}
