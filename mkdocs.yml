site_name: Lightloom
use_directory_urls: false # so that the site opens from a folder, with no server
exclude_docs: |
  generate.py
  __pycache__/
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: mkdocs
  color_mode: auto
  user_color_mode_toggle: true
  highlightjs: false # it would be fetched from another site
markdown_extensions:
  - toc: {permalink: true}

nav:
  - Home: index.md
  - Tutorials:
      - Architect: tutorials/architect.md
      - Collectives engineer: tutorials/collectives.md
      - Operator: tutorials/operator.md
  - Guides:
      - Choosing a fabric:
          - run.md
          - reports.md
          - cluster-file.md
          - fabrics.md
          - links.md
          - traces.md
          - design.md
          - sweep.md
          - iteration-model.md
          - faults.md
          - recovery.md
      - Collectives:
          - plan.md
          - planner.md
          - collectives.md
          - formats-collectives.md
          - calibrate.md
          - moe.md
          - foldfit.md
          - simulate.md
          - runtime.md
      - Operations:
          - triage.md
          - triage-inputs.md
          - watch.md
          - diagnose.md
          - chaos.md
          - checklist.md
          - real-targets.md
      - Control:
          - steer.md
          - route.md
          - train.md
          - predictive.md
          - reserve.md
          - thermal.md
          - guard.md
      - Building on it:
          - extending.md
          - architecture.md
  - Reference:
      - reference/commands.md
      - reference/cluster-keys.md
      - reference/experiment-keys.md
      - reference/catalogue.md
      - reference/python.md
      - tables.md
      - limits.md
      - glossary.md
  - Validation and speed:
      - Time, cost and goodput: validation/training.md
      - validation/choosing-a-fabric.md
      - Plans and simulators: validation/collectives.md
      - Operators' tools: validation/operations.md
      - Predictive control: validation/control.md
      - Steering: validation/steering.md
      - validation/speed.md
      - validation/claims.md
