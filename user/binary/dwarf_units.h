#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/result.h"
#include "binary/debug_file.h"
#include "binary/dwarf_session.h"
#include "binary/split_dwarf.h"

namespace bpfsamp::binary {

// Calls `visit(start, end)` for the code of an entry, but not for what the linker discarded and
// left at addresses below `lowest`. `split` is the unit that has the entry, or null.
template <typename Visit>
void for_each_code_range(Dwarf_Die& entry, uint64_t lowest, const SplitUnit* split, Visit visit) {
  Dwarf_Addr base = split != nullptr ? split->base_address() : 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  ptrdiff_t next = split != nullptr ? split->ranges_offset(entry) : 0;
  while ((next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0) {
    if (start >= lowest && start < end && !visit(start, end)) return;
  }
}

// A program's DWARF in memory, and which compilation unit has which code.
class DwarfUnits {
 public:
  // `supplement` is the file that dwz shares between several.
  [[nodiscard]] static Result<std::unique_ptr<DwarfUnits>> open(
      const DebugFile& found, const std::optional<ElfFile>& supplement, DwarfUse use,
      size_t max_units);

  [[nodiscard]] Dwarf* dwarf() const { return main_->session->get(); }
  // Null if there is none.
  [[nodiscard]] Dwarf* supplement() const {
    return supplement_ ? supplement_->session->get() : nullptr;
  }
  [[nodiscard]] const DwarfSections& sections() const { return main_->sections; }
  [[nodiscard]] SplitDwarf& split() { return *split_; }
  // The offset of its root entry.
  [[nodiscard]] std::optional<Dwarf_Off> unit_at(uint64_t address) const;
  [[nodiscard]] size_t count() const { return count_; }
  [[nodiscard]] uint64_t lowest_code() const { return lowest_code_; }
  // Without that of split().
  [[nodiscard]] size_t memory() const { return memory_; }
  // Frees all that libdw has read, entries included. False if it goes on as before.
  bool restart_libdw();

 private:
  struct Source {
    DwarfSections sections;
    std::optional<DwarfSession> session;
  };
  struct UnitRange {
    uint64_t start;
    uint64_t end;
    Dwarf_Off unit;
  };

  [[nodiscard]] static Result<Source> load(const ElfFile& elf, DwarfUse use);
  void index_units(const ElfFile& elf, size_t max_units);

  std::optional<Source> supplement_;
  std::optional<Source> main_;
  std::optional<SplitDwarf> split_;
  uint64_t lowest_code_ = 1;
  size_t memory_ = 0;
  size_t count_ = 0;
  std::vector<UnitRange> unit_ranges_;  // By start.
};

}  // namespace bpfsamp::binary
