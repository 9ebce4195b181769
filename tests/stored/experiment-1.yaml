schema: lightloom.experiment/1
name: dirty uplink during a spine upgrade
fabric: {hosts: 16, leaves: 4, spines: 4, lag: 1, bandwidth: 400 Gb/s, hop: 1 us}
roce: {profile: tuned, nccl: {version: 2.21.5}}
workload: {size: 1 GiB, compute: 1 s}
steady_state: {tolerance: 10%}
faults:
  - {kind: spine-power-cycle, select: spine3, at: 5 s, for: 30 s}
  - {kind: attenuation, select: [leaf0, spine0], at: 10 s, for: 40 s, by: 4 dB, ramp: 30 s}
  - {kind: link-flap, select: {role: uplink, ends: leaf2, count: 1, random: true}, every: 5 s, down: 1 s, for: 20 s}
probes: {stall: 5 s, throughput: 90%, tcp_drops: 0, alert_lead: 0 s}
rollback: {within: 60 s}
targets:
  command:
    cabling: cables.csv
    devices: {spine3: {ports: all}}
    workload: [./job]
    actions:
      spine-power-cycle: {inject: [./cut, "{device}"], undo: [./restore, "{device}"], verify: [./check, "{device}"]}
