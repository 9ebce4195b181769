# For a moment, detours close a cycle of buffers. The deadlock outlives them unless a watchdog breaks it.
roce: {profile: tuned, watchdog: {action: off}}
faults:
  - {kind: pfc-deadlock, select: [leaf0, spine0], at: 5 s, for: 100 ms}
probes: {stall: 5 s, drain: 100 ms}
