groups:
  - name: bpfsamp
    rules:
      - alert: BpfsampDown
        expr: up{job="bpfsamp"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not being profiled."

      - alert: BpfsampLosesSamples
        expr: |
          sum without (reason) (rate(bpfsamp_lost_samples_total[5m]))
            / rate(bpfsamp_seen_samples_total[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the samples are lost. Lower the rate, or raise ring-kib.

      - alert: BpfsampSeriesCapReached
        expr: |
          sum by (job, instance, query) (rate(bpfsamp_samples_total{container="[other]"}[5m]))
            / sum by (job, instance, query) (rate(bpfsamp_samples_total[5m])) > 0.1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Over 10% of the samples are under [other]. Use fewer keys, or raise max-series.

      - alert: BpfsampDropsProfiles
        expr: sum without (reason) (rate(bpfsamp_push_dropped_samples_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pushed profiles do not arrive. The log says why.

      - alert: BpfsampStoreFails
        expr: bpfsamp_store_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: History is not being written to disk. The log says why.

      - alert: BpfsampReloadFailed
        expr: bpfsamp_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An older configuration is running. The log says why.

      - alert: BpfsampIsCostly
        expr: rate(process_cpu_seconds_total{job="bpfsamp"}[5m]) > 0.1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: The profiler takes over a tenth of a core. Lower the rate, or narrow the scope.

      - alert: BpfsampQuerySkipped
        expr: bpfsamp_query_up == 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: This host cannot run one of the queries. The log says why.

      - record: container:bpfsamp_cycles:rate5m
        expr: sum by (instance, namespace, workload, container) (rate(bpfsamp_count_total{event="cycles"}[5m]))
      - record: container:bpfsamp_instructions:rate5m
        expr: sum by (instance, namespace, workload, container) (rate(bpfsamp_count_total{event="instructions"}[5m]))

      # Against the same container's last day. An idle one's IPC means nothing.
      - alert: BpfsampIpcFell
        expr: |
          container:bpfsamp_instructions:rate5m / (container:bpfsamp_cycles:rate5m > 1e8)
            < 0.7 * sum_over_time(container:bpfsamp_instructions:rate5m[1d] offset 30m)
                  / sum_over_time(container:bpfsamp_cycles:rate5m[1d] offset 30m)
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.workload }}/{{ $labels.container }} runs 30% fewer instructions per cycle than usual. Look for a new release or a noisy neighbour."
