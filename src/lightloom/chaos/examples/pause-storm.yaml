# A storage server's NIC hangs and sends pauses without end. They spread to the job, which never talks to it.
roce: {profile: tuned, watchdog: {action: off}}
faults:
  - {kind: pause-storm, select: storage0, at: 5 s, for: 30 s}
probes: {stall: 2 s, drain: 100 ms}
