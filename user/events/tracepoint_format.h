#pragma once

#include <string_view>
#include <vector>

#include "events/event.h"

namespace bpfsamp::events {

// The fields in a tracepoint's `format` file that a BPF program can read. An array of numbers gives
// one for each of its first elements.
[[nodiscard]] std::vector<Field> parse_tracepoint_format(std::string_view format);

}  // namespace bpfsamp::events
