#pragma once

#include <string_view>

#include "base/result.h"
#include "events/event.h"

namespace bpfsamp::events {

// perf's letters, such as "upp". Colons between them are ignored.
[[nodiscard]] Status apply_modifiers(std::string_view letters, Counter& counter);
[[nodiscard]] bool are_modifiers(std::string_view letters);

}  // namespace bpfsamp::events
