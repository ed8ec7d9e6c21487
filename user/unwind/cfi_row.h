#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "bpfsamp/unwind_rule.h"
#include "unwind/expression.h"

namespace bpfsamp::unwind {

// How to get the caller's registers at some instruction. The expressions yield values, not places.
struct CfiRow {
  enum class Kind {
    kNone,  // Nothing trustworthy is known.
    kTable,
    kSignal,
    kDerived,    // From the instructions.
    kClone,      // Frameless in the parent, and the root of the child, which has 0 in rax.
    kGuess,      // Frame pointers, assumed for want of tables.
    kGoGuess,    // As kGuess, in a runtime that switches stacks and ends them with a zero.
    kGoroutine,  // See RULE_GOROUTINE. Only the kernel can follow it: it reads beyond the stack.
    kRoot,
    kMadeUpRoot,  // Its callee was entered without a call.
  };

  Kind kind = Kind::kNone;
  Expression cfa;
  Expression return_address;
  std::vector<std::pair<unsigned, Expression>>
      saved;  // Registers that the frame changed. Empty: lost.
  bool is_32_bit = false;

  [[nodiscard]] bool is_guess() const { return kind == Kind::kGuess || kind == Kind::kGoGuess; }
  bool operator==(const CfiRow&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CfiRow& r) {  // NOLINT(*-identifier-naming)
    return Hash::combine(std::move(hash), r.kind, r.cfa, r.return_address, r.saved, r.is_32_bit);
  }
};

// A row that holds from the address asked for up to `end`.
struct CfiSpan {
  CfiRow row;
  uint64_t end = 0;
};

[[nodiscard]] Expression register_plus(unsigned number, int64_t offset);
[[nodiscard]] Expression stored_at(unsigned number, int64_t offset);
[[nodiscard]] Expression stored_at_cfa(int64_t offset);

// A function that has moved sp by `pushed` bytes since its entry, and done nothing else.
[[nodiscard]] CfiRow frameless(int64_t pushed = 0);
[[nodiscard]] CfiRow frame_pointer_guess(CfiRow::Kind kind = CfiRow::Kind::kGuess,
                                         bool is_32_bit = false);

// `offset_of` tells how far above sp the kernel has saved a register. The pc follows the general
// ones.
[[nodiscard]] CfiRow signal_frame(const std::function<int64_t(unsigned number)>& offset_of);

// The same for the kernel, or RULE_ASK. Following bx makes for more rules, and slower walks.
[[nodiscard]] unwind_rule simplify(const CfiRow& row, bool follows_bx = false);
// Whether fp points at the caller's fp, followed by the return address.
[[nodiscard]] bool keeps_frame_pointer(const unwind_rule& rule);

}  // namespace bpfsamp::unwind
