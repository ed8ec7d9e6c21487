#pragma once

#include "events/event.h"

namespace bpfsamp::events {

// Intel's big cores, from Ice Lake on, keep the shares of top-down as fractions of the fixed
// counter `slots`. They open only in a group that it leads, and cannot be sampled.
enum class TopdownRole { kNone, kSlots, kFraction };

inline constexpr uint64_t kSlotsConfig = 0x400;

[[nodiscard]] inline TopdownRole topdown_role(const Counter& counter) {
  constexpr uint64_t kFirstFraction = 0x8000;
  constexpr uint64_t kFractionBits = 0x700;
  if (counter.driver != Counter::Driver::kIntel || counter.attr.type == PERF_TYPE_HARDWARE ||
      counter.attr.type == PERF_TYPE_HW_CACHE)
    return TopdownRole::kNone;
  if (counter.attr.config == kSlotsConfig) return TopdownRole::kSlots;
  return (counter.attr.config & ~kFractionBits) == kFirstFraction ? TopdownRole::kFraction
                                                                  : TopdownRole::kNone;
}

}  // namespace bpfsamp::events
