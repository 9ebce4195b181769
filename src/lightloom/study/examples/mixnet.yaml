# A hybrid, as in MixNet: of a server's 8 NICs, 6 are on the optical switch of one group of experts.
# The published times leave out the links' re-lock. With today's NICs, leave out relock.
job:
  model: deepseek-v3
  parallel: {pipeline: 16, data: 64, expert: 64}
  sequence: 4096
  batch: 7680
  precision: fp8
  dispatcher: deepep
gpus: {count: 1024, kind: h200}
scale_out: {topology: hybrid, pod: 64, optical_nics: 6, switch: piezo, relock: 0 s}
