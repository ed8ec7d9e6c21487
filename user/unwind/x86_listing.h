#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "unwind/x86_step.h"

namespace bpfsamp::unwind {

// The instructions of a stretch of x86 code, and what one pass from front to back shows of its
// structure. Places are offsets into the code.
class X86Listing {
 public:
  X86Listing(std::string_view code, uint64_t address, bool is_32_bit);

  [[nodiscard]] uint32_t size() const { return code_.size(); }
  // Of any place within the code.
  [[nodiscard]] X86Step step(uint32_t at);
  // Of the instruction there, once it has been asked for, or else 0. They count from 1.
  [[nodiscard]] uint32_t index(uint32_t at) const { return at < size() ? indexes_[at] : 0; }
  [[nodiscard]] size_t count() const { return steps_.size(); }

  // Where a direct jump or call leads. Empty outside the code.
  [[nodiscard]] std::optional<uint32_t> target(uint32_t at);
  // Tells apart what calls call. An indirect call is like no other.
  [[nodiscard]] int64_t callee(uint32_t call);
  // Whether it only fetches its own address, as i386 does with sp aligned or not.
  [[nodiscard]] bool calls_thunk(uint32_t call);
  // The first instruction from there on that is more than filling.
  [[nodiscard]] uint32_t skip_padding(uint32_t at);

  [[nodiscard]] const std::vector<uint32_t>& call_targets() const { return call_targets_; }
  [[nodiscard]] bool is_call_target(uint32_t at) const { return has(at, kCalled); }
  [[nodiscard]] bool is_jump_target(uint32_t at) const { return has(at, kJumpedTo); }
  [[nodiscard]] bool is_jumped_to_from_apart(uint32_t at) const {
    return has(at, kJumpedToFromApart);
  }
  [[nodiscard]] uint32_t next_call_target(uint32_t at) const;
  // Whether a function lies between the two places.
  [[nodiscard]] bool are_apart(uint32_t one, uint32_t other) const;
  // Whether a call of the same callee is somewhere followed by another function.
  [[nodiscard]] bool ends_function(uint32_t call) { return ending_callees_.contains(callee(call)); }
  [[nodiscard]] bool is_aligned(uint32_t at) const { return (address_ + at) % 16 == 0; }
  // Whether a function may start there, by the alignment that the others have.
  [[nodiscard]] bool is_aligned_as_function(uint32_t at) const {
    return !aligns_functions_ || is_aligned(at);
  }

 private:
  enum Mark : uint8_t { kCalled = 1, kJumpedTo = 2, kJumpedToFromApart = 4 };

  [[nodiscard]] bool has(uint32_t at, int marks) const {
    return at < size() && (marks_[at] & marks) != 0;
  }

  const std::string_view code_;
  const uint64_t address_;
  const bool is_32_bit_;
  std::vector<uint32_t> indexes_;
  std::vector<X86Step> steps_{X86Step{}};
  std::vector<uint8_t> marks_;
  std::vector<uint32_t> call_targets_;  // Ascending.
  absl::flat_hash_set<int64_t> ending_callees_;
  bool aligns_functions_ = false;
};

}  // namespace bpfsamp::unwind
