# A host's cable is pulled for a minute. With one port, there is no way round and NCCL runs out of retries.
roce: {profile: tuned, nic: {ports: 1}}
faults:
  - {kind: pulled-port, select: host0, at: 5 s, for: 60 s}
probes: {recovery: 2}
