// Static probes in programs and libraries.
#include <fmt/core.h>

#include "sources/kinds.h"

namespace bpfsamp::sources {

Status plan_usdt(Sampling& sampling, const Request& request) {
  events::Event& event = sampling.event;
  if (request.plan.registers >> MAX_REGISTERS != 0) {
    return mistake(
        fmt::format("the event '{}' has only {} operands", event.name, event.fields.size()),
        "they count from arg0");
  }
  const std::vector<events::Field> fields = TRY(fields_read(event, request.plan));
  OwnMap sites{"probe_sites", event.counters.size()};
  bool lacks_any = false;
  for (size_t place = 0; place < event.counters.size(); ++place) {
    event.counters[place].cookie = place;
    probe_site site{};
    for (size_t i = 0; i < fields.size(); ++i) {
      if (fields[i].offset < event.operands[place].size())
        site.operands[i] = event.operands[place][fields[i].offset];
      lacks_any |= site.operands[i].size == 0;
    }
    sites.content.append(reinterpret_cast<const char*>(&site), sizeof site);
  }
  if (lacks_any)
    sampling.notes.emplace_back(
        "an operand is [none] where it names a float's register, or a variable that has no symbol "
        "of its own");
  sampling.object = Object::kProbes;
  sampling.program = "on_static_probe";
  sampling.maps = {std::move(sites)};
  return attach_as_uprobe(sampling, request);
}

}  // namespace bpfsamp::sources
