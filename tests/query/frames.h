#pragma once

#include <cstring>
#include <initializer_list>
#include <string>
#include <utility>

#include "query/plan.h"
#include "support/results.h"

namespace bpfsamp::query {

inline constexpr const char* kNoValue = "[none]";

// A sample that has only the given inputs. All else is poison.
inline query_frame frame_with(std::initializer_list<std::pair<input, uint64_t>> inputs = {}) {
  query_frame frame;
  std::memset(&frame, 0xa5, sizeof frame);
  frame.missing = INPUT_BIT(INPUT_COUNT) - 1;
  for (const auto& [source, value] : inputs) {
    frame.missing &= ~INPUT_BIT(source);
    if (source < INPUT_REGISTERS) frame.inputs[source] = value;
  }
  return frame;
}

inline std::string column_text(const Plan& plan, size_t column, const query_frame& frame) {
  return plan.is_missing(column, frame.key) ? kNoValue : plan.format(column, frame.key);
}

inline std::string value_of(const std::string& expression, query_frame frame = frame_with(),
                            Arch arch = Arch::kX86) {
  const Plan plan = test::must(compile({.by = {expression}}, arch));
  return plan.evaluate(frame) ? column_text(plan, 0, frame) : "rejected";
}

}  // namespace bpfsamp::query
