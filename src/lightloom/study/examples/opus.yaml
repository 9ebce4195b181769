# Photonic rails, as in Opus: each rail's optical switch moves between the pipeline and the gradients.
# The design needs links that lock again at once. With today's NICs, leave out relock.
job:
  model: llama-3.1-70b
  parallel: {tensor: 8, pipeline: 8, data: 32}
  batch: 2048
gpus: {count: 2048, kind: h200}
scale_out: {topology: photonic-rails, switch: piezo, nic_ports: 2, relock: 0 s}
