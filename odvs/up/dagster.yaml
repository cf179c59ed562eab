# `odvs up` and `dagster dev` read this file from the working folder.
telemetry:
  enabled: false
# The first-visit newsletter prompt.
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 4
  # The deliveries of one dataset take turns, and so make a history in order.
  pools:
    granularity: run
    default_limit: 1
# A run takes a few seconds. By default a free slot waits five, and runs start one after another.
run_queue:
  dequeue_interval_seconds: 1
  dequeue_use_threads: true
  dequeue_num_workers: 4
retention:
  sensor:
    purge_after_days:
      skipped: 1
