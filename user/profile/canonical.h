#pragma once

#include <tuple>

#include "profile/profile.h"

namespace bpfsamp::profile {

[[nodiscard]] inline auto identity(const Frame& frame) {
  return std::tuple(frame.function, frame.kernel, frame.module, frame.build_id, frame.source,
                    frame.line, frame.inlined, frame.start_line, frame.runtime, frame.is_sampled,
                    frame.is_sampled ? frame.offset : 0);
}

// The strings that a frame refers to.
inline constexpr StringId Frame::* kFrameStrings[] = {
    &Frame::function, &Frame::module, &Frame::build_id, &Frame::source, &Frame::runtime};

// Drops unused strings and frames and sorts the rest, and the rows with the heaviest first.
// Profiles with equal content then compare equal.
void make_canonical(Profile& profile);

}  // namespace bpfsamp::profile
