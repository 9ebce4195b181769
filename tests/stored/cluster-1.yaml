schema: lightloom.cluster/1
job:
  model: mixtral-8x7b
  parallel: {tensor: 2, context: 1, pipeline: 2, data: 8, expert: 4}
  sequence: 2048
  batch: 64
  micro_batch: 1
  interleave: 2
  layers: [8, 8, 8, 8]
  precision: bf16
  recompute: selective
  zero: 1
  overlap: [data, pipeline]
  efficiency: 0.5
  compute: 2 s
  checkpoint: {write: 20 s, restart: 5 min, interval: 30 min}
gpus: {count: 32, kind: h200, per_server: 8, spare_servers: 1, tflops: 900, memory: 141 GiB, power: 1200}
scale_up:
  size: 8
  ports: 2
  bandwidth: 1600 Gb/s
  switch: silicon-photonic
  radix: 32
  electrical_radix: 64
  move: 5 us
  relock: 20 us
  startup: 2 us
  hop: 250 ns
  link: co-packaged
scale_out:
  pod: 16
  uplinks: 8
  bandwidth: 400 Gb/s
  switch: mems
  link: pluggable
  prices: {optical_port: 300, electrical_port: 500, nic: 1000, pluggable: 450}
  power: {pluggable: 9}
faults:
  mtbf: {server: 264 days, link: 2000 days}
  scale: {link: 2}
  repair: {link: 4 h}
  remedy: reroute
  flaps: {every: 30 days, lasts: 5 s}
  lasers: {spare_share: 12.5%}
roce: {profile: tuned, nccl: {timeout: 20}}
days: 7
runs: 3
