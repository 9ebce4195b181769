# 32 GB200 NVL72 racks. The job's groups fill 64 GPUs of each, and each tray's four NICs are on four rails.
job:
  model: deepseek-v3
  parallel: {pipeline: 8, expert: 64}
  sequence: 4096
  batch: 15360
  precision: fp8
gpus: {count: 2048, kind: gb200, per_server: 4}
scale_up: {topology: switched, size: 72}
scale_out: {topology: rail-optimised, radix: 64}
