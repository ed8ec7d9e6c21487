// The kernel's static tracepoints.
#include "sources/kinds.h"

namespace bpfsamp::sources {

Status plan_tracepoint(Sampling& sampling, const Request& request) {
  sampling.program = "on_tracepoint";
  sampling.attachment = Attachment::kEverywhere;
  thin_in_program(sampling);
  if (request.plan.vector_words.empty()) return {};
  TRY(VectorCpu::detect().check(request.plan));
  return fires_only_in_kernel(sampling.event, request.plan);
}

}  // namespace bpfsamp::sources
