# Two sites 1,000 km apart. The data axis is outermost, so only gradients and weights cross between them.
job:
  model: llama-3.1-405b
  parallel: {tensor: 8, pipeline: 16, order: [tensor, pipeline, data]}
  batch: 1536
  interleave: 4
gpus: {count: 3072}
scale_up: {topology: switched}
scale_out: {topology: clos}
scale_across: {sites: 2, distance: 1000 km, bandwidth: 25.6 Tb/s}
