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
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad"}', value: 6}]
