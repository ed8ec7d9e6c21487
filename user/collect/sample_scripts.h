#pragma once

#include <span>
#include <vector>

#include "collect/decoder.h"
#include "collect/script_host.h"
#include "collect/script_stack.h"

namespace bpfsamp::collect {

// The script frames of one record, on their way into its stack and its key.
class SampleScripts {
 public:
  // Takes the JIT's frames out of `user_frames`. All but that must outlive it.
  SampleScripts(ScriptHost& scripts, host::Host& host, const RecordView& record,
                std::span<const runtimes::Piece> pieces, std::vector<uint64_t>& user_frames)
      : scripts_(scripts),
        host_(host),
        record_(record),
        pieces_(pieces),
        jit_(take_jit_frames(user_frames)) {}

  // Null if the process has none.
  [[nodiscard]] const ScriptHost::Build* jit() { return build(ROLE_JIT); }
  // As ScriptHost::walk. The frames that it finds follow so many others.
  [[nodiscard]] ScriptHost::JitSteps walk_jit(const unwind::Frame& start,
                                              std::span<const __u64> registers,
                                              std::span<const runtimes::Piece> stack,
                                              size_t frames_before);
  // The script's place that a sampled instruction counts as, or 0. A runtime's own code works for
  // the script. So does, as far as lines go, all that has none of its own.
  [[nodiscard]] uint64_t place_of(uint64_t code, bool wants_line);
  // Once the native frames are located.
  void merge(Decoded& decoded);

 private:
  [[nodiscard]] ScriptHost::Instance* instance(runtime_role role);
  [[nodiscard]] const ScriptHost::Build* build(runtime_role role);
  [[nodiscard]] std::vector<runtimes::Captured> interpreted(size_t max_frames);
  [[nodiscard]] std::vector<uint64_t> name_interpreted(std::span<const runtimes::Captured> frames);
  void cut_at_unwalked_jit_code(Decoded& decoded);
  void merge_jit(Decoded& decoded);
  void merge_interpreter(Decoded& decoded);

  ScriptHost& scripts_;
  host::Host& host_;
  const RecordView& record_;
  std::span<const runtimes::Piece> pieces_;
  JitFrames jit_;
};

}  // namespace bpfsamp::collect
