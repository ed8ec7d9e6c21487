#include "collect/script_stack.h"

#include <gmock/gmock.h>

namespace bpfsamp::collect {
namespace {

using testing::ElementsAre;

// Native frames. Those of scripts are numbered from 1.
enum : uint64_t { kLoop = 100, kCall, kRoot };

runtimes::Captured called(uint64_t code) { return {{script_tag(SCRIPT_INTERPRETED) | code}}; }
runtimes::Captured entered(uint64_t code = 0) { return {{script_tag(SCRIPT_ENTERED) | code}}; }

// It ends in a 0 if some frames had no place.
std::vector<uint64_t> interleaved(std::vector<uint64_t> stack,
                                  const std::vector<runtimes::Captured>& frames,
                                  bool is_whole = true) {
  std::vector<uint64_t> codes(frames.size());
  std::ranges::transform(frames, codes.begin(), &runtimes::Captured::address);
  if (!merge_interpreter_frames(stack, is_whole, frames, codes,
                                [](uint64_t code) { return code == kLoop; }))
    stack.push_back(0);
  return stack;
}

TEST(ScriptStack, EachCallOfTheLoopGivesWayToItsOwnFrames) {
  const std::vector<uint64_t> native{kLoop, kCall, kLoop, kRoot};
  EXPECT_THAT(interleaved(native, {called(1), entered(2), entered(3)}),
              ElementsAre(1, 2, kCall, 3, kRoot));
  EXPECT_THAT(
      interleaved(native, {called(1), entered(), called(2), called(3), entered(), entered()}),
      ElementsAre(1, kCall, 2, 3, kRoot))
      << "with marks of their own, and one more at the end";
}

TEST(ScriptStack, ALoopThatHasNoFramesYetTakesNoneOfItsCallers) {
  EXPECT_THAT(interleaved({kLoop, kCall, kLoop, kRoot}, {called(1), entered(2)}),
              ElementsAre(kLoop, kCall, 1, 2, kRoot));
}

TEST(ScriptStack, FramesBeyondTheNativeOnesAreKeptAndTold) {
  EXPECT_THAT(interleaved({kLoop, kCall}, {entered(1), called(2), entered(3)}, false),
              ElementsAre(1, kCall, 2, 3, 0));
}

}  // namespace
}  // namespace bpfsamp::collect
