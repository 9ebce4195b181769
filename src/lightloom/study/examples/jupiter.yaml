# Direct-connect, as in Google's Jupiter: no spine, and each pod's uplinks spread over MEMS switches.
# Circulators put both directions on one fibre, which takes more light than FR4 optics have to spare.
job:
  model: llama-3.1-405b
  parallel: {tensor: 8, pipeline: 8, data: 128}
  batch: 2048
  interleave: 2
gpus: {count: 8192, kind: h200}
scale_out: {topology: direct-connect, pod: 512, uplinks: 256, switch: mems, circulators: on, optics: lr8}
