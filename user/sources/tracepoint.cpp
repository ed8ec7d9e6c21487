// The kernel's static tracepoints.
#include <fmt/core.h>

#include "sources/kinds.h"

namespace bpfsamp::sources {

Status plan_tracepoint(Sampling& sampling, const Request& request) {
  sampling.program = "on_tracepoint";
  sampling.attachment = Attachment::kEverywhere;
  const std::string& name = sampling.event.name;
  settings& fixed = sampling.fixed;
  fixed.ip_from_task = name.starts_with("syscalls:") || name.starts_with("raw_syscalls:");
  if (fixed.ip_from_task ? fixed.skip_user : fixed.skip_kernel) {
    return mistake(fmt::format("the event '{}' would never fire: it belongs to {} code", name,
                               fixed.ip_from_task ? "user" : "kernel"),
                   "leave out the modifier");
  }
  thin_in_program(sampling);
  if (request.plan.vector_words.empty()) return {};
  TRY(VectorCpu::detect().check(request.plan));
  return fires_only_in_kernel(sampling.event, request.plan);
}

}  // namespace bpfsamp::sources
