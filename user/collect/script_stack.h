#pragma once

#include <functional>
#include <span>
#include <vector>

#include "bpfsamp/unwind_rule.h"
#include "runtimes/runtime.h"

// Puts the frames of scripts among the native ones. All stacks are innermost first.
namespace bpfsamp::collect {

// The script frames of a JIT, and the index of each one's native frame.
struct JitFrames {
  std::vector<runtimes::Captured> captured;
  std::vector<size_t> indexes;
};

// Leaves only the native frames of a record's words.
[[nodiscard]] JitFrames take_jit_frames(std::vector<uint64_t>& words);
[[nodiscard]] std::vector<runtimes::Captured> interpreter_frames(std::span<const __u64> words);

// `codes` are their places, or 0. A script's frame stands in for generated code and for the
// interpreter. A builtin that works for it stays, as its callee.
void merge_jit_frames(std::vector<uint64_t>& stack, const JitFrames& frames,
                      std::span<const uint64_t> codes);

// Each call of the interpreter's loop is replaced by the frames that it runs. A code of 0 is left
// out. False if some frames of a whole stack have no place.
[[nodiscard]] bool merge_interpreter_frames(std::vector<uint64_t>& stack, bool is_whole,
                                            std::span<const runtimes::Captured> frames,
                                            std::span<const uint64_t> codes,
                                            const std::function<bool(uint64_t code)>& is_loop);

}  // namespace bpfsamp::collect
