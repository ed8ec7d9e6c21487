# Every alert fires for the instance "bad", and none for "good".
rule_files: [../../tools/deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="bpfsamp", instance="bad"}', values: 0x20}
      - {series: 'up{job="bpfsamp", instance="good"}', values: 1x20}
      - {series: 'bpfsamp_seen_samples_total{instance="bad"}', values: 0+1000x20}
      - {series: 'bpfsamp_seen_samples_total{instance="good"}', values: 0+1000x20}
      - {series: 'bpfsamp_lost_samples_total{instance="bad", reason="ring_full"}', values: 0+20x20}
      - {series: 'bpfsamp_lost_samples_total{instance="good", reason="ring_full"}', values: 0+1x20}
      - {series: 'bpfsamp_samples_total{instance="bad", container="[other]"}', values: 0+9x20}
      - {series: 'bpfsamp_samples_total{instance="good", container="[other]"}', values: 0+1x20}
      - {series: 'bpfsamp_samples_total{instance="good", container="web"}', values: 0+99x20}
      - {series: 'bpfsamp_push_dropped_samples_total{instance="bad"}', values: 0+1x20}
      - {series: 'bpfsamp_push_dropped_samples_total{instance="good"}', values: 5x20}
      - {series: 'bpfsamp_config_last_reload_successful{instance="bad"}', values: 0x20}
      - {series: 'bpfsamp_config_last_reload_successful{instance="good"}', values: 1x20}
      - {series: 'process_cpu_seconds_total{job="bpfsamp", instance="bad"}', values: 0+30x20}
      - {series: 'process_cpu_seconds_total{job="bpfsamp", instance="good"}', values: 0+1x20}
      - {series: 'bpfsamp_query_up{instance="bad"}', values: 0x20}
      - {series: 'bpfsamp_query_up{instance="good"}', values: 1x20}
      - {series: 'bpfsamp_store_up{instance="bad"}', values: 0x20}
      - {series: 'bpfsamp_store_up{instance="good"}', values: 1x20}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad"}', value: 8}]
  # The IPC of "slowed" and "idle" halves after an hour, and that of "steady" falls by a tenth.
  - interval: 1m
    input_series:
      - {series: 'bpfsamp_count_total{event="cycles", workload="slowed", container="app"}', values: 0+1e11x90}
      - {series: 'bpfsamp_count_total{event="instructions", workload="slowed", container="app"}', values: 0+2e11x60 1.21e13+1e11x30}
      - {series: 'bpfsamp_count_total{event="cycles", workload="steady", container="app"}', values: 0+1e11x90}
      - {series: 'bpfsamp_count_total{event="instructions", workload="steady", container="app"}', values: 0+2e11x60 1.218e13+1.8e11x30}
      - {series: 'bpfsamp_count_total{event="cycles", workload="idle", container="app"}', values: 0+1e6x90}
      - {series: 'bpfsamp_count_total{event="instructions", workload="idle", container="app"}', values: 0+2e6x60 1.21e8+1e6x30}
    promql_expr_test:
      - expr: count by (workload) (ALERTS{alertstate="firing"})
        eval_time: 85m
        exp_samples: [{labels: '{workload="slowed"}', value: 1}]
