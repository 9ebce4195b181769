# Llama 3.1 70B on 2,048 GPUs: today's servers, with MEMS mirrors in place of a spine.
# `lightloom design` chose the pods, the optics and the layout, given the switch, the links and the schedule.
job:
  model: llama-3.1-70b
  sequence: 8192
  batch: 2048
  parallel: {tensor: 4, pipeline: 4, data: 128, order: [tensor, pipeline, data]}
  interleave: 7
  checkpoint: {write: 30 s, restart: 5 min}
gpus: {count: 2048, kind: h100}
scale_up: {topology: switched, size: 8}
scale_out: {topology: direct-connect, pod: 64, oversubscription: 4, switch: mems, circulators: on, optics: lr8}
