# Many hosts write to one at once. Without PFC, its switch runs out of buffer before ECN slows them.
roce: {profile: tuned, pfc: {enabled: off}}
faults:
  - {kind: incast, select: host0, at: 5 s, for: 10 s}
probes: {roce_drops: 0}
