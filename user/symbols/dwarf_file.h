#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/result.h"
#include "binary/elf_file.h"
#include "binary/source_frame.h"
#include "symbols/dwarf_unit.h"

namespace bpfsamp::symbols {

// How much of an ELF file's DWARF it takes to find lines and inlined calls.
struct DwarfSize {
  uint64_t bytes = 0;  // Inflated. 0 if there is none.
  bool compressed = false;

  [[nodiscard]] static DwarfSize of(const binary::ElfFile& elf);
};

// Lines and inlined calls from DWARF, which is held in memory. For one thread at a time.
class DwarfFile {
 public:
  // Units beyond these are left out.
  struct Limits {
    uint64_t line_table;  // Bytes. libdw needs about 30 times that while it reads one.
    size_t units;
    double cpu_seconds;  // For reading all units.
  };

  // `supplement` is the file that dwz shares between several.
  [[nodiscard]] static Result<std::unique_ptr<DwarfFile>> open(
      binary::ElfFile elf, std::optional<binary::ElfFile> supplement, const Limits& limits);

  // The function, which is left without a name, then what was inlined into it; or nothing.
  // Reads no further unit once memory() is beyond `memory_limit`.
  [[nodiscard]] std::vector<binary::SourceFrame> frames(uint64_t address, size_t memory_limit);
  [[nodiscard]] size_t memory() const { return memory_; }
  // Whether a limit has kept an address from its lines.
  [[nodiscard]] bool hit_limit() const { return hit_limit_; }

 private:
  struct End {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };
  struct Source {
    binary::ElfFile elf;
    std::unique_ptr<Dwarf, End> dwarf;
  };
  struct UnitRange {
    uint64_t start;
    uint64_t end;
    Dwarf_Off unit;
  };

  [[nodiscard]] static Result<Source> load(binary::ElfFile elf);
  void index_units();
  [[nodiscard]] DwarfUnit* unit_at(Dwarf_Off offset, size_t memory_limit);
  void restart_libdw();
  [[nodiscard]] uint64_t line_table_size(Dwarf_Die& unit) const;

  std::optional<Source> supplement_;
  std::optional<Source> main_;
  Limits limits_{};
  double cpu_seconds_ = 0;
  uint64_t lowest_code_ = 1;
  size_t memory_ = 0;
  size_t unit_count_ = 0;
  uint64_t line_bytes_in_libdw_ = 0;
  bool hit_limit_ = false;
  std::vector<UnitRange> unit_ranges_;  // By start.
  std::map<Dwarf_Off, DwarfUnit> units_;
};

}  // namespace bpfsamp::symbols
