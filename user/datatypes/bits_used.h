#pragma once

#include <span>

#include "datatypes/x86_operation.h"

// What the neighbours of an access in its basic block tell about it.
namespace bpfsamp::datatypes {

// Whether a later one stores where it has loaded, as in `x += 1`.
[[nodiscard]] bool is_stored_back(std::span<const Operation> block, size_t index);
// The bits of its memory that it is about, which tells bit fields apart. `masks` is as in Flow.
[[nodiscard]] uint64_t bits_used(std::span<const Operation> block, std::span<const uint64_t> masks,
                                 size_t index);

}  // namespace bpfsamp::datatypes
