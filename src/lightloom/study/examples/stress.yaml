# Llama 3.1 405B on 16,384 GPUs, with lasers that fail far more often than real ones.
# The one knob, faults.scale.laser, is set so that the reactive policy keeps about 65% of the time.
job:
  model: llama-3.1-405b
  parallel: {tensor: 8, pipeline: 16, data: 128}
  sequence: 8192
  batch: 2048
  interleave: 8
  checkpoint: {write: 30 s, restart: 5 min}
gpus: {count: 16384, kind: h100, per_server: 8}
scale_up: {size: 32, ports: 4, bandwidth: 800 Gb/s, switch: silicon-photonic}
scale_out: {pod: 256, uplinks: 128, bandwidth: 400 Gb/s, switch: mems}
faults:
  scale: {laser: 2800}
days: 30
runs: 30
