#pragma once

#include "runtimes/v8/v8_heap.h"

namespace bpfsamp::runtimes {

// Borrows both.
[[nodiscard]] std::unique_ptr<FrameReader> v8_reader(const v8_layout& layout, const V8Names& names);

}  // namespace bpfsamp::runtimes
