# The primary NVMe-oF path is lost for 15 minutes. With no second one, I/O fails when the controller is given up.
roce: {profile: tuned, storage: {paths: 1}}
faults:
  - {kind: storage-path, select: storage0, at: 5 s, for: 15 min}
probes: {io_errors: 0, io_stall: 30 s}
