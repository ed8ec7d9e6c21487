bpfsamp_test(metrics bpfsamp_metrics)
