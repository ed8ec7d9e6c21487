#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "binary/code_mapping.h"
#include "bpfsamp/query_frame.h"
#include "bpfsamp/unwind_rule.h"
#include "unwind/chunk_rules.h"
#include "unwind/expression.h"
#include "unwind/generated_cfi.h"

namespace bpfsamp::unwind {

struct Frame {
  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;
};

// In a process whose JIT's frames are known, a walk stops at generated code and between these two
// code addresses.
struct JitStop {
  uint64_t is_set = 0;
  uint64_t start = 0;
  uint64_t end = 0;
};

// Where the kernel's walk stopped.
struct Start {
  uint64_t pc = 0;  // Points into the instruction: a return address is already less 1.
  uint64_t sp = 0;
  uint64_t fp = 0;
  // All of user_pt_regs if this is the innermost frame; else empty.
  std::span<const __u64> registers;
  uint64_t copy_address = 0;  // Where `copy` was in the process. May be below sp.
  std::span<const std::byte> copy;
  std::span<const StackPiece> far_copies;
  bool is_unproven = false;  // pc is a return address only if a call precedes it.
  JitStop jit_stop;
};

// The mapping of a process that holds an address, or null. Valid until the next call.
using FindMapping = std::function<const binary::CodeMapping*(uint64_t address)>;

struct Walk {
  // Code addresses, innermost first. Each points into its instruction.
  std::vector<uint64_t> frames;
  std::vector<uint64_t> costly;  // Those of them whose rules come only `with_costly`.
  walk_end end = WALK_COMPLETE;
  std::vector<uint64_t> corrected;  // Those whose tables have just proved wrong.
  Frame jit_frame;                  // Where it has stopped for a JIT, if it has.
};

// Walks stacks with call-frame information. For one thread at a time.
class Unwinder {
 public:
  // Beyond `memory_budget` bytes, the files that were used longest ago are read again when needed.
  explicit Unwinder(size_t memory_budget = size_t{24} << 20);
  ~Unwinder();

  // `start` and its callers. An address outside any mapping is left out.
  [[nodiscard]] Walk finish(const FindMapping& find, const Start& start, size_t max_frames);

  // Checks run-time addresses that came from following frame pointers blindly, innermost first
  // and pointing into their instructions. Keeps them for as long as each callee really kept a frame
  // pointer. `end` is how the blind walk ended.
  [[nodiscard]] Walk confirm(const FindMapping& find, std::span<const uint64_t> guessed,
                             walk_end end);

  // As FileCfi::rules.
  [[nodiscard]] ChunkRules rules(const binary::CodeFilePtr& file, uint64_t offset, uint32_t chunks,
                                 bool with_costly);

  // As GeneratedCfi::derive. Later walks use them too.
  [[nodiscard]] ChunkRules rules(const CodeCopy& copy);

  // As FileCfi::function_code.
  [[nodiscard]] std::string function_code(const binary::CodeFilePtr& file, uint64_t offset);

  void forget(uint32_t file_id);
  [[nodiscard]] size_t memory() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::unwind
