#pragma once

#include "export/prometheus.h"

namespace bpfsamp::serve {

// The process_* metrics that Prometheus's client libraries give.
void write_process_metrics(exporting::MetricsPage& page, uint64_t start_unix_ns);

}  // namespace bpfsamp::serve
