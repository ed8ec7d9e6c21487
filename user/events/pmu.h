#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/cpus.h"
#include "base/result.h"
#include "events/cpuid.h"
#include "events/spec.h"

namespace bpfsamp::events {

// Bits of config, config1 or config2. A value fills them from the lowest up.
struct FormatField {
  int word = 0;
  uint64_t mask = 0;
};

// A source of events, as sysfs describes it.
struct Pmu {
  enum class Kind { kCore, kUncore, kOther };

  std::string name;
  Kind kind = Kind::kOther;
  uint32_t type = 0;
  CpuList cpus;                                // Empty for all.
  std::map<std::string, FormatField> fields;   // format/
  std::map<std::string, std::string> aliases;  // events/, by lower-case name
  std::optional<uint64_t> max_precise;
  std::string model;  // caps/pmu_name
  CpuId cpu;          // Of a core PMU.

  [[nodiscard]] bool is_core() const { return kind == Kind::kCore; }
};

[[nodiscard]] Pmu::Kind read_pmu_kind(const std::string& devices, const std::string& name);
[[nodiscard]] Result<Pmu> read_pmu(const std::string& devices, const std::string& name);
// "config:0-7,32-35". Empty if malformed, or beyond config2.
[[nodiscard]] std::optional<FormatField> parse_field(std::string_view format);

// Each term replaces what `attr` had in its field. A term without a value is 1.
[[nodiscard]] Status encode_terms(const Pmu& pmu, const Terms& terms, perf_event_attr& attr);
[[nodiscard]] bool is_field(const Pmu& pmu, const std::string& name);
[[nodiscard]] Result<uint64_t> term_number(const PmuTerm& term);

}  // namespace bpfsamp::events
