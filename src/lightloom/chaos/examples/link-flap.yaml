# An uplink flaps every 3 s. With no damping, routing trusts it again each time, and the job pays a time-out.
roce: {profile: tuned, damping: {enabled: off}}
workload: {size: 1 GiB, compute: 0 s}
faults:
  - {kind: link-flap, select: [leaf0, spine0], at: 5 s, for: 60 s, every: 3 s, down: 200 ms}
probes: {throughput: 80%, route_changes: 6, suppressed_after: 3}
