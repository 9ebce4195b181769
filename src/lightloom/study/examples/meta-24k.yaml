# Meta's cluster for Llama 3: eight non-blocking pods of 3,072 GPUs, joined at 1:7.
job:
  model: llama-3.1-405b
  parallel: {tensor: 8, pipeline: 16, order: [tensor, pipeline, data]}
  batch: 3072
  interleave: 4
gpus: {count: 24576}
scale_up: {topology: switched}
scale_out: {topology: clos, pod: 3072, oversubscription: 7}
runs: 30
