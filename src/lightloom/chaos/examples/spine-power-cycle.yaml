# A spine loses power behind optics that keep its links lit. Without BFD, only BGP's hold timer notices.
roce: {profile: tuned, routing: {mode: ecmp, bfd: off}}
faults:
  - {kind: spine-power-cycle, select: spine0, at: 5 s, for: 4 min, carrier: true}
probes: {stall: 5 s, reroute: 500 ms, tcp_drops: 0}
