# Scrapes the pods of daemonset.yml. Mount their secret's tls.crt and token in /etc/bpfsamp.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: bpfsamp
    scrape_interval: 15s
    scheme: https
    tls_config: {ca_file: /etc/bpfsamp/tls.crt, server_name: bpfsamp}
    authorization: {credentials_file: /etc/bpfsamp/token}
    # pod, namespace and container name what was sampled, not the pod that sampled it.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [bpfsamp]}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
        regex: bpfsamp
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
