#include "collect/script_stack.h"

#include <algorithm>
#include <bit>

#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {
namespace {

script_frame frame_of_words(uint64_t function, uint64_t rest) {
  return {function, static_cast<uint32_t>(rest), static_cast<uint32_t>(rest >> 32)};
}

}  // namespace

JitFrames take_jit_frames(std::vector<uint64_t>& words) {
  JitFrames frames;
  size_t kept = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    const uint64_t native = words[kept++] = words[i];
    if (i + 2 >= words.size() || !is_script_frame(words[i + 1])) continue;
    frames.captured.push_back(
        {frame_of_words(words[i + 1], words[i + 2]), code_is_in_file(native) ? 0 : native});
    frames.indexes.push_back(kept - 1);
    i += 2;
  }
  words.resize(kept);
  return frames;
}

std::vector<runtimes::Captured> interpreter_frames(std::span<const __u64> words) {
  std::vector<runtimes::Captured> frames;
  frames.reserve(words.size() / 2);
  for (size_t i = 0; i + 1 < words.size(); i += 2)
    frames.push_back({frame_of_words(words[i], words[i + 1])});
  return frames;
}

void merge_jit_frames(std::vector<uint64_t>& stack, const JitFrames& frames,
                      std::span<const uint64_t> codes) {
  for (size_t i = frames.indexes.size(); i-- > 0;) {
    if (frames.indexes[i] >= stack.size()) continue;
    const auto native = stack.begin() + static_cast<ptrdiff_t>(frames.indexes[i]);
    const runtimes::Captured& frame = frames.captured[i];
    if (frame.kind() == SCRIPT_UNBUILT && stack.size() > 1) {
      stack.erase(native);
    } else if (codes[i] != 0 && frame.pc == 0 && frames.indexes[i] == 0) {
      stack.insert(native + 1, codes[i]);
    } else if (codes[i] != 0) {
      *native = codes[i];
    }
  }
}

bool merge_interpreter_frames(std::vector<uint64_t>& stack, bool is_whole,
                              std::span<const runtimes::Captured> frames,
                              std::span<const uint64_t> codes,
                              const std::function<bool(uint64_t code)>& is_loop) {
  const auto is_entered = [](const runtimes::Captured& frame) {
    return frame.kind() == SCRIPT_ENTERED;
  };
  // From 3.15 each chain ends in a mark that no call has made.
  if (frames.size() > 1 && frames.back().address() == 0 && frames[frames.size() - 2].address() == 0)
    frames = frames.first(frames.size() - 1);
  const ptrdiff_t runs = std::ranges::count_if(frames, is_entered);
  const ptrdiff_t loops = std::ranges::count_if(stack, is_loop);
  // The innermost call may have no frames yet, or none any more.
  bool skips = is_whole && loops == runs + 1;
  std::vector<uint64_t> merged;
  merged.reserve(stack.size() + frames.size());
  size_t next = 0;
  const auto add_run = [&] {
    for (bool is_last = false; next < frames.size() && !is_last; ++next) {
      if (codes[next] != 0) merged.push_back(codes[next]);
      is_last = is_entered(frames[next]);
    }
  };
  for (const uint64_t code : stack) {
    const size_t size = merged.size();
    if (is_loop(code) && !std::exchange(skips, false)) add_run();
    if (merged.size() == size) merged.push_back(code);
  }
  const size_t size = merged.size();
  while (next < frames.size()) add_run();
  stack = std::move(merged);
  return stack.size() == size;
}

}  // namespace bpfsamp::collect
