# Low-priority bursts flood a host's port. The switches ignore DSCP, so RoCE shares their queue.
roce: {profile: tuned, qos: {dscp: off}}
faults:
  - {kind: buffer-exhaustion, select: host0, at: 5 s, for: 10 s}
probes: {queueing: 1 us, roce_drops: 0}
