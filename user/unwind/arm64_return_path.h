#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "unwind/cfi_row.h"

namespace bpfsamp::unwind {

// The frame at an offset of arm64 code without tables, such as the vDSO, from what the function
// does to sp, fp and lr on a way from there to its return. Empty if no such way is plain to see.
[[nodiscard]] std::optional<CfiRow> frame_by_return_path(std::string_view code, size_t offset);

}  // namespace bpfsamp::unwind
