# Bursts of errors that FEC cannot correct. The link stays up, so only telemetry can take it out.
roce: {profile: tuned, telemetry: {alert: off}}
workload: {size: 1 GiB, compute: 0 s}
faults:
  - {kind: bit-errors, select: [leaf0, spine0], at: 5 s, for: 60 s, ber: 1.5e-3, every: 1 s, burst: 300 ms}
probes: {throughput: 80%, isolation: 5 s}
