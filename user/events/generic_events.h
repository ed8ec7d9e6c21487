#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The events that the kernel numbers the same way on every machine.
namespace bpfsamp::events {

struct GenericEvent {
  std::string name;
  uint32_t type = 0;
  uint64_t config = 0;
  std::string description;
};

// Software, hardware and cache events under any of perf's spellings, and rNNNN. Lower case only.
[[nodiscard]] std::optional<GenericEvent> find_generic_event(std::string_view name);
[[nodiscard]] std::vector<GenericEvent> generic_events();

}  // namespace bpfsamp::events
