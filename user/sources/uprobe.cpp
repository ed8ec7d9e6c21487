// Entries of functions in programs and libraries.
#include "sources/kinds.h"

namespace bpfsamp::sources {

Status plan_uprobe(Sampling& sampling, const Request& request) {
  sampling.program = "on_uprobe";
  // Its counter cannot be inherited, so only for -p can its breakpoint be kept out of other
  // processes.
  sampling.attachment = Attachment::kOnProcesses;
  sampling.fixed.scratches_per_cpu = 4;
  sampling.probe_path = std::make_shared<const std::string>(sampling.event.uprobe_path);
  for (events::Counter& counter : sampling.event.counters) {
    counter.attr.config1 = reinterpret_cast<uintptr_t>(sampling.probe_path->c_str());
  }
  thin_in_program(sampling);
  if (request.plan.vector_words.empty()) return {};
  sampling.vectors = TRY(vectors_at_switch(sampling.event, request.plan, VectorCpu::detect()));
  sampling.vectors.settings.after_uprobe = true;
  return {};
}

}  // namespace bpfsamp::sources
