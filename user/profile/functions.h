#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "profile/labels.h"
#include "profile/profile.h"

namespace bpfsamp::profile {

// What one function weighs, in sums of periods.
struct FunctionWeight {
  uint32_t label = 0;  // Into Labels::texts.
  StringId module = 0;
  uint64_t self = 0;   // With the function innermost.
  uint64_t total = 0;  // With it anywhere on the stack, once however often it recurs.
  uint64_t self_samples = 0;
  uint64_t total_samples = 0;
  Histogram self_hist;
  bool is_inlined = true;  // Wherever it appears.
};

enum class Modules { kApart, kTogether };  // For functions of one name in several files.

// By descending self weight, then total weight.
[[nodiscard]] std::vector<FunctionWeight> weigh_functions(const Profile& profile,
                                                          const EventProfile& event,
                                                          const Labels& labels, Modules modules);

// The direct callers of a chain of labels, given innermost first, by descending total weight.
// A caller's self weight is the part in which the chain ends the stack.
[[nodiscard]] std::vector<FunctionWeight> weigh_callers(const Profile& profile,
                                                        const EventProfile& event,
                                                        const Labels& labels,
                                                        std::span<const uint32_t> chain);

}  // namespace bpfsamp::profile
