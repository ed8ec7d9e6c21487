#pragma once

#include "export/prometheus.h"
#include "sampler/sampler.h"

namespace bpfsamp::serve {

// bpfsamp_build_info, and the process_* metrics that Prometheus's client libraries give. Time and
// memory include the helper processes.
void write_process_metrics(exporting::MetricsPage& page, uint64_t start_unix_ns,
                           const sampler::Shared::Cost& shared);

}  // namespace bpfsamp::serve
