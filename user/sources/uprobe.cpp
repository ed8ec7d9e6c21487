// Functions in programs and libraries: their entries, or their calls from entry to return.
#include <fmt/core.h>

#include "events/returns.h"
#include "sources/kinds.h"

namespace bpfsamp::sources {
namespace {

Status add_returns(Sampling& sampling, const Request& request) {
  std::vector<events::Counter>& counters = sampling.event.counters;
  std::vector<uint64_t> entries;
  for (const events::Counter& counter : counters) entries.push_back(counter.attr.probe_offset);
  events::Returns returns =
      TRY(events::find_returns(sampling.event.uprobe_path, entries).map_error([&](Error error) {
        error.cause = fmt::format("the event '{}' does not supply 'duration' or 'retval': {}",
                                  sampling.event.name, error.cause);
        return error;
      }));
  // A run that ends needs no such inference: whatever is still open then is lost.
  const bool notes_stack = request.continuous && !returns.is_go;
  for (events::Counter& entry : counters)
    entry.cookie = PROBE_AT_ENTRY | (notes_stack ? PROBE_NOTES_STACK : 0) |
                   (returns.offsets.erase(entry.attr.probe_offset) != 0 ? PROBE_AT_RETURN : 0);
  for (const uint64_t offset : returns.offsets) {
    events::Counter at_return = counters.front();
    at_return.attr.probe_offset = offset;
    at_return.cookie = PROBE_AT_RETURN;
    counters.push_back(std::move(at_return));
  }
  // Go's assembly keeps no goroutine in a register.
  sampling.fixed.probes_go = returns.is_go && sampling.event.arguments == events::Convention::kGo;
  return {};
}

}  // namespace

Status plan_uprobe(Sampling& sampling, const Request& request) {
  sampling.program = "on_uprobe";
  if ((NeededInputs(request.plan).all() & (INPUT_BIT(INPUT_DURATION) | INPUT_BIT(INPUT_RETVAL))) !=
      0) {
    TRY(add_returns(sampling, request));
    sampling.object = Object::kProbes;
    sampling.program = "on_call";
    sampling.maps = {{"open_calls", MOST_OPEN_CALLS}};
    sampling.at_window_end = "sweep_calls";
  }
  return attach_as_uprobe(sampling, request);
}

Status attach_as_uprobe(Sampling& sampling, const Request& request) {
  sampling.has_cookies = sampling.object == Object::kProbes;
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
  if (sampling.object == Object::kProbes) {
    return mistake(
        fmt::format("the event '{}' does not supply vector registers here", sampling.event.name),
        "read them at a function's entry, in a query without duration and retval");
  }
  sampling.vectors = TRY(vectors_at_switch(sampling.event, request.plan, VectorCpu::detect()));
  sampling.vectors.settings.after_uprobe = true;
  return {};
}

}  // namespace bpfsamp::sources
