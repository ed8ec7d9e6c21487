#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bpfsamp/query_frame.h"
#include "bpfsamp/unwind_rule.h"
#include "host/address_space.h"
#include "unwind/expression.h"

namespace bpfsamp::unwind {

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
};

// The rule from `offset` within a block up to the next row.
struct RuleRow {
  uint32_t offset;
  unwind_rule rule;
};

// Walks stacks with call-frame information. For one thread at a time.
class Unwinder {
 public:
  Unwinder();
  ~Unwinder();

  // Appends the code addresses of `start` and its callers, up to MAX_USER_FRAMES in all.
  // Each points into its instruction. An address outside any mapping is never appended.
  walk_end finish(const host::AddressSpace& space, const Start& start,
                  std::vector<uint64_t>& frames);

  // Checks run-time addresses that came from following frame pointers blindly, innermost first
  // and pointing into their instructions. Appends them as code addresses for as long as each
  // callee really kept a frame pointer. `walk` is how the blind walk ended.
  walk_end confirm(const host::AddressSpace& space, std::span<const __u64> guessed, walk_end walk,
                   std::vector<uint64_t>& frames);

  // The rules of the RULE_BLOCK_BYTES at an aligned offset. The first row is at 0, and
  // neighbouring rows differ. Valid until the next call.
  [[nodiscard]] std::span<const RuleRow> block(const binary::CodeFile& file, uint64_t offset);

  void forget(uint32_t file_id);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::unwind
