#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "binary/file_range.h"

namespace bpfsamp::binary {

// Tells the Ada symbols of one table from its C symbols, since "shop__total" could be either.
// GNAT gives each package a 16-bit variable UNIT_E, and each main procedure the symbol _ada_UNIT.
class AdaUnits {
 public:
  AdaUnits() = default;
  explicit AdaUnits(FileRange names) : names_(names) {}

  // For each symbol of the table. It reads no names.
  template <typename ElfSymbol>
  void notice(const ElfSymbol& symbol) {
    if (symbol.st_size == 2 && counters_.size() < kMaxUnits) counters_.push_back(symbol.st_name);
  }
  // As binary::demangle(), and as Ada if the symbol is of one of these units.
  [[nodiscard]] std::string demangle(std::string_view symbol);

 private:
  static constexpr size_t kMaxUnits = 16384;

  void read_units();

  FileRange names_;
  std::vector<uint32_t> counters_;                           // The names of what may be a UNIT_E.
  std::optional<std::set<std::string, std::less<>>> roots_;  // "shop" for the unit Shop.Cart.
};

}  // namespace bpfsamp::binary
