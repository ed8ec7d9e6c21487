#pragma once

#include <cstdint>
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
    kGuess,    // Frame pointers, assumed for want of tables.
    kGoGuess,  // As kGuess, in a runtime that switches stacks and ends them with a zero.
    kRoot,
  };

  Kind kind = Kind::kNone;
  Expression cfa;
  Expression return_address;
  std::vector<std::pair<unsigned, Expression>> saved;  // Registers that the frame changed.

  [[nodiscard]] bool is_guess() const { return kind == Kind::kGuess || kind == Kind::kGoGuess; }
  bool operator==(const CfiRow&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CfiRow& r) {  // NOLINT(*-identifier-naming)
    return Hash::combine(std::move(hash), r.kind, r.cfa, r.return_address, r.saved);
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
[[nodiscard]] CfiRow frame_pointer_guess(CfiRow::Kind kind = CfiRow::Kind::kGuess);

// The same for the kernel, or RULE_ASK.
[[nodiscard]] unwind_rule simplify(const CfiRow& row);
// Whether fp points at the caller's fp, followed by the return address.
[[nodiscard]] bool keeps_frame_pointer(const unwind_rule& rule);

}  // namespace bpfsamp::unwind
