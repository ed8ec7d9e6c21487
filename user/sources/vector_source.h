// Chooses where an event's samples get their vector registers from.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/perf_open.h"
#include "base/result.h"
#include "events/event.h"
#include "query/plan.h"
#include "sources/vector_cpu.h"

namespace bpfsamp::sources {

// The members of perf_event_attr that the SIMD sampling interface added.
struct SimdFields {
  uint16_t enabled = 1;
  uint16_t predicate_words = 0;
  uint16_t vector_words = 0;
  uint16_t reserved = 0;
  uint32_t predicates_at_interrupt = 0;
  uint32_t predicates_of_user = 0;
  uint64_t vectors_at_interrupt = 0;
  uint64_t vectors_of_user = 0;
};

// A perf_event_attr of the size that has them, whatever the age of the system's headers.
struct SimdAttr {
  union {
    perf_event_attr attr;
    char earlier_members[144];
  };
  SimdFields simd;
};

struct VectorSampling {
  vector_settings settings{};
  uint64_t register_mask = 0;  // For sample_regs_intr.
  std::optional<SimdFields> simd;

  [[nodiscard]] bool forces_switch() const { return settings.source == VECTORS_SWITCH; }
  // "pebs", "simd", "switch-out", or empty for a query without vector fields.
  [[nodiscard]] std::string source_name() const;
  // Asks for the registers in `attr`.
  [[nodiscard]] SimdAttr request(const perf_event_attr& attr) const;
};

// Whether the kernel opens this on one of the counter's CPUs.
using VectorProbe = std::function<bool(SimdAttr&, const events::Counter&)>;
[[nodiscard]] bool kernel_accepts(SimdAttr& request, const events::Counter& counter);

// Takes the first source that works: the PEBS record, the SIMD interface, a forced switch.
[[nodiscard]] Result<VectorSampling> choose_vector_source(
    const events::Event& event, const query::Plan& plan, const VectorCpu& cpu,
    const VectorProbe& probe = kernel_accepts);
// The last of those.
[[nodiscard]] Result<VectorSampling> vectors_at_switch(const events::Event& event,
                                                       const query::Plan& plan,
                                                       const VectorCpu& cpu);
// The refusal of an event whose samples never have user code's vector registers.
[[nodiscard]] Unexpected fires_only_in_kernel(const events::Event& event, const query::Plan& plan);

}  // namespace bpfsamp::sources
