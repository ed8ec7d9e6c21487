#pragma once

#include <cstdint>
#include <vector>

#include "profile/labels.h"
#include "profile/profile.h"

// Charges each sample to the code that its reader can change.
namespace bpfsamp::profile {

// From the furthest from the user to the nearest. It goes by paths and names.
enum class Origin : uint8_t { kKernel, kRuntime, kPackage, kOwn, kScriptLibrary, kOwnScript };
[[nodiscard]] Origin origin_of(const Profile& profile, const Frame& frame);

struct HotFunction {
  FrameId frame = 0;   // With its heaviest line.
  StringId state = 0;  // With that key, a function comes once for each of its values.
  uint64_t total = 0;
  uint64_t self = 0;
  uint64_t samples = 0;
  Histogram hist;
  std::optional<uint32_t> caller;  // The label of the heaviest.
  uint64_t caller_total = 0;
};

struct HotFunctions {
  // For each sample, the innermost of the frames that are nearest to the user.
  std::vector<HotFunction> own;
  // The sampled functions where they are not those, or the library function that a script called.
  // Their callers are the ones in `own`.
  std::vector<HotFunction> foreign;
  // Of waits, as `own` for the stacks without the user's code, if others have some. Most are a
  // runtime's idle threads, which would outweigh everything.
  std::vector<HotFunction> elsewhere;
};

// Heaviest first. With `skips_sampled`, the sampled function and what is inlined there are left
// out.
[[nodiscard]] HotFunctions find_hot_functions(const Profile& profile, const EventProfile& event,
                                              const Labels& labels, bool skips_sampled);

}  // namespace bpfsamp::profile
