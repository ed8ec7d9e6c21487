#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "events/event.h"

namespace bpfsamp::events {

// Takes ADDRESS[/LENGTH][:ACCESS][:MODIFIERS], and appends the last to `modifiers`.
[[nodiscard]] Result<Counter> breakpoint_counter(std::string_view text, std::string& modifiers);

}  // namespace bpfsamp::events
