# Alerts on the metrics of `lightloom watch`. Its /triage.json gives each module's reason in words.
groups:
  - name: lightloom-modules
    rules:
      # Samples may be an hour apart, so a wait in samples filters a glitch where `for` would not.
      - alert: LightloomModuleAtRisk
        expr: lightloom_module_risk and lightloom_module_risky_samples >= 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} has a {{ $value | humanizePercentage }} risk of failing"
          description: Move traffic off the link, inspect the fibre, and replace the module.
      - alert: LightloomModuleUnconfirmed
        expr: lightloom_module_risk and lightloom_module_risky_samples == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} was at risk in its last sample, and has sent none since"
      - alert: LightloomUncorrectableBlocks
        expr: increase(lightloom_fec_uncorrected_total[2h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.module }} is losing frames that FEC cannot correct"
      - alert: LightloomLinkFlapping
        expr: lightloom_module_finding_risk{kind="flaps"} > 0.35
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.module }} has dropped three times or more, or is still down"
      - alert: LightloomPfcStorm
        expr: increase(lightloom_pfc_storms_total[2h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The PFC watchdog fired on {{ $labels.module }}"
  - name: lightloom-silence
    rules:
      - alert: LightloomSourceSilent
        expr: time() - lightloom_source_last_news_timestamp_seconds > lightloom_source_silent_after_seconds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} sends nothing new, so its modules' risks are stale"
      - alert: LightloomSourceFailing
        expr: lightloom_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} cannot be read; the output of watch says why"
      - alert: LightloomModulesSilent
        expr: |
          count by (job, instance, device) (
            time() - lightloom_module_last_seen_timestamp_seconds
              > on (job, instance) group_left max by (job, instance) (lightloom_source_silent_after_seconds)
          )
          and on (job, instance)
          (time() - lightloom_source_last_news_timestamp_seconds <= lightloom_source_silent_after_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} modules of {{ $labels.device }} stopped reporting while others carry on"
      - alert: LightloomWatchDown
        expr: |
          absent(lightloom_last_poll_timestamp_seconds)
          or time() - lightloom_last_poll_timestamp_seconds
            > on (job, instance) max by (job, instance) (lightloom_source_silent_after_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: lightloom watch is not scraped or has stopped polling, so no module is watched
