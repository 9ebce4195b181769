# DeepSeek's multi-plane fat tree: eight separate two-tier trees, one for each NIC of a server.
job:
  model: deepseek-v3
  parallel: {pipeline: 16, expert: 64}
  sequence: 4096
  batch: 15360
  precision: fp8
gpus: {count: 2048, kind: h800}
scale_up: {topology: switched}
scale_out: {topology: rail-only, radix: 64}
