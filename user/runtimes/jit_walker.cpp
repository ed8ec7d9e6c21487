#include "runtimes/jit_walker.h"

namespace bpfsamp::runtimes {

std::optional<walk_end> JitWalker::walk(const Runtime& runtime, const JitCode& its_code,
                                        size_t max_frames, std::vector<Captured>& frames) {
  code = &its_code;
  for (is_leaf = registers.empty() ? 0 : 1; code->holds(pc); is_leaf = 0) {
    if (frames.size() >= max_frames) return WALK_TOO_DEEP;
    frame_pc = pc;
    frame = {script_tag(SCRIPT_STUB)};
    is_builtin = JitCode::holds(code->builtins, pc) ? 1 : 0;
    const bool goes_on = runtime.step(*this);
    frames.push_back({frame, frame_pc, true});
    if (lacks_stack) return WALK_COPY_EXHAUSTED;
    if (!goes_on) return WALK_NO_RULE;
  }
  return std::nullopt;
}

}  // namespace bpfsamp::runtimes
