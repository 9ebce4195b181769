# A DGX SuperPOD of 256 servers: NIC r of each of a unit's 32 servers joins the unit's leaf r.
job:
  model: llama-3.1-70b
  parallel: {tensor: 8, pipeline: 4}
  batch: 2048
gpus: {count: 2048, kind: b200}
scale_up: {topology: switched}
scale_out: {topology: rail-optimised, radix: 64}
