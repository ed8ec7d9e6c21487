#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/byte_reader.h"
#include "binary/frame_table.h"
#include "unwind/cfi_row.h"

namespace bpfsamp::unwind {

// Runs the call-frame instructions of a function, row after row. libdw starts over for every row,
// which is a hundred times too slow for a compiler's million rows.
class CfiProgram {
 public:
  // Equal for rows that the kernel treats alike.
  using RuleKey = uint64_t;
  static constexpr RuleKey kUnusual = UINT64_MAX;  // For rows that have none, as with expressions.

  // The entry must stay valid for as long as the program runs.
  void start(const binary::FrameEntry& entry);
  // Goes on to the row that holds the address, and gives that row's end.
  uint64_t advance_to(uint64_t address);

  // Of the present row. `address` is needed by the few rows that depend on it, and which hold for
  // that address alone.
  [[nodiscard]] CfiSpan row(uint64_t address) const;
  [[nodiscard]] RuleKey rule_key() const;
  [[nodiscard]] bool depends_on_address() const;

 private:
  enum class How : uint8_t {
    kSame,
    kUndefined,
    kAtOffset,
    kOffset,
    kInRegister,
    kAtExpression,
    kExpression
  };
  struct RegisterRule {
    How how = How::kSame;
    uint32_t size = 0;  // Of the expression.
    union {
      int64_t number = 0;
      const char* expression;
    };
  };
  // The general registers, the link register or pc, the entry's return column, and all the others.
  static constexpr unsigned kColumns = kGeneralRegisters + 3;
  struct State {
    uint64_t cfa_register = ~uint64_t{0};
    int64_t cfa_offset = 0;
    std::string_view cfa_expression;
    std::array<RegisterRule, kColumns> rules;
  };

  [[nodiscard]] uint64_t on_host(uint64_t number) const;
  [[nodiscard]] unsigned column(uint64_t number) const;
  [[nodiscard]] int64_t scaled(uint64_t offset) const;
  void set(uint64_t number, How how, int64_t value = 0);
  void set_expression(How how);
  // Gives the distance to the next row, or 0 for an instruction that changes this one.
  uint64_t execute();
  [[nodiscard]] Expression value_of(uint64_t number) const;

  std::optional<binary::Cie> cie_;  // `initial_` is its state, and may point into it.
  bool is_cie_whole_ = false;
  ByteReader code_{{}};
  uint64_t row_end_ = 0;
  uint64_t function_end_ = 0;
  State state_;
  State initial_;
  std::vector<State> remembered_;
};

}  // namespace bpfsamp::unwind
