# A connector gathers 4.5 dB of dirt in five minutes. Uncorrectable counts, read once a minute, warn too late.
roce: {profile: tuned, telemetry: {alert: uncorrectable, poll: 60 s}}
faults:
  - {kind: attenuation, select: [leaf0, spine0], at: 5 s, for: 6 min, by: 4.5 dB, ramp: 5 min}
probes: {alert_lead: 0 s, isolation: 5 s, throughput: 90%}
