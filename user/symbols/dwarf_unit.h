#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "binary/dwarf_units.h"
#include "binary/source_frame.h"
#include "symbols/line_table.h"

namespace bpfsamp::symbols {

// The lines and inlined calls of one compilation unit, indexed in one walk: libdw's own search
// walks the unit anew for every address. It keeps no pointer into the program's session.
class DwarfUnit {
 public:
  // `split` has the entries of a unit that is only a skeleton.
  DwarfUnit(Dwarf_Die& unit, std::optional<binary::SplitUnit> split, uint64_t lowest_code);

  // The function, which is left without a name, then what was inlined into it.
  [[nodiscard]] std::vector<binary::SourceFrame> frames(Dwarf* dwarf, uint64_t address);
  [[nodiscard]] size_t memory() const;

 private:
  static constexpr uint32_t kNoScope = UINT32_MAX;
  // A function or an inlined call.
  struct Scope {
    Dwarf_Off entry;
    uint32_t parent;
    uint32_t depth;
  };
  struct Range {
    uint64_t start;
    uint64_t end;
    uint32_t scope;
  };

  struct Declaration {
    std::string name;  // Of an inlined function only.
    uint32_t line = 0;
  };

  [[nodiscard]] const Declaration& declaration_of(uint32_t scope, Dwarf_Die& entry);
  void index_children(Dwarf_Die& parent, uint32_t scope, int nesting);
  uint32_t add_scope(Dwarf_Die& entry, uint32_t parent);
  [[nodiscard]] uint32_t innermost_scope(uint64_t address) const;

  LineTable lines_;
  std::optional<binary::SplitUnit> split_;
  bool is_ada_ = false;
  uint64_t lowest_code_;
  size_t steps_left_ = 20'000'000;
  size_t name_bytes_ = 0;
  std::vector<Scope> scopes_;
  std::unordered_map<uint32_t, Declaration> declarations_;  // By scope; read on first use.
  std::vector<Range> ranges_;                               // By start, then outermost first.
};

}  // namespace bpfsamp::symbols
