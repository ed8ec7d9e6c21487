#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <string>
#include <vector>

#include "symbols/source_frame.h"

namespace bpfsamp::symbols {

// Calls `visit(start, end)` for the code of an entry, but not for what the linker discarded and
// left at addresses below `lowest`.
template <typename Visit>
void for_each_code_range(Dwarf_Die& entry, uint64_t lowest, Visit visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    if (start >= lowest && start < end && !visit(start, end)) return;
  }
}

// The lines and inlined calls of one compilation unit, indexed in one walk: libdw's own search
// walks the unit anew for every address.
class DwarfUnit {
 public:
  DwarfUnit(const Dwarf_Die& unit, uint64_t lowest_code);

  // The function, which is left without a name, then what was inlined into it.
  [[nodiscard]] std::vector<SourceFrame> frames(uint64_t address);
  // With what libdw holds for the unit.
  [[nodiscard]] size_t memory() const;

 private:
  static constexpr uint32_t kNoScope = UINT32_MAX;
  // A function or an inlined call.
  struct Scope {
    Dwarf_Off entry;
    uint32_t parent;
    uint32_t depth;
    std::string name;  // Read on first use.
  };
  struct Range {
    uint64_t start;
    uint64_t end;
    uint32_t scope;
  };

  void index_children(Dwarf_Die& parent, uint32_t scope, int nesting);
  uint32_t add_scope(Dwarf_Die& entry, uint32_t parent);
  [[nodiscard]] uint32_t innermost_scope(uint64_t address) const;
  [[nodiscard]] std::string full_path(const char* source);

  Dwarf_Die unit_;
  uint64_t lowest_code_;
  size_t steps_left_ = 20'000'000;
  size_t line_count_ = 0;
  size_t name_bytes_ = 0;
  Dwarf_Files* files_ = nullptr;
  std::vector<Scope> scopes_;
  std::vector<Range> ranges_;  // By start, then outermost first.
};

}  // namespace bpfsamp::symbols
