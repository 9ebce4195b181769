# An uplink drops 1% of transit packets. No counter moves and BFD stays up, so only end-to-end probes find it.
roce: {profile: tuned, telemetry: {probes: off}}
faults:
  - {kind: silent-drop, select: {role: uplink, random: true}, at: 5 s, for: 2 min, loss: 1%}
probes: {throughput: 80%, isolation: 10 s}
