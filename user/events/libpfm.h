#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

// libpfm4, which is loaded when a name first needs it.
namespace bpfsamp::events::libpfm {

struct PmuInfo {
  std::string name;
  bool is_core = false;
  bool is_present = false;
};

struct Encoding {
  uint32_t type = 0;
  uint64_t config = 0;
  uint64_t config1 = 0;
  std::string modifiers;  // As perf's letters.
  uint64_t period = 0;
  uint64_t frequency = 0;
};

struct NamedEvent {
  std::string name;  // EVENT or EVENT:UMASK
  std::string description;
};

// Every PMU that the library knows. Fails if it is not installed.
[[nodiscard]] Result<std::vector<PmuInfo>> pmus();
// Empty if the PMU has no such event; an error if it has, but what follows the name is wrong.
[[nodiscard]] Result<std::optional<Encoding>> encode(const std::string& pmu,
                                                     const std::string& event);
[[nodiscard]] std::vector<NamedEvent> events_of(const std::string& pmu);

}  // namespace bpfsamp::events::libpfm
