# A switch corrupts 0.2% of a link's packets and gives them a good checksum. The receiving NICs discard them.
roce: {profile: tuned, telemetry: {probes: off}}
faults:
  - {kind: silent-corruption, select: [leaf3, spine5], at: 5 s, for: 2 min, loss: 0.2%}
probes: {throughput: 80%, isolation: 10 s}
