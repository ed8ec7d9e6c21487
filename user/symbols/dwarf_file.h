#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/result.h"
#include "binary/debug_file.h"
#include "binary/dwarf_units.h"
#include "binary/source_frame.h"
#include "symbols/dwarf_unit.h"

namespace bpfsamp::symbols {

// Lines and inlined calls from DWARF, which is held in memory. For one thread at a time.
class DwarfFile {
 public:
  // Units beyond these are left out.
  struct Limits {
    uint64_t line_table;  // Bytes. libdw needs about 30 times that while it reads one.
    size_t units;
    double cpu_seconds;    // For reading all units.
    uint64_t split_bytes;  // Of all .dwo and .dwp files.
  };

  // `supplement` is the file that dwz shares between several.
  [[nodiscard]] static Result<std::unique_ptr<DwarfFile>> open(
      const binary::DebugFile& found, const std::optional<binary::ElfFile>& supplement,
      const Limits& limits);

  // The function, which is left without a name, then what was inlined into it; or nothing.
  // Reads no further unit once memory() is beyond `memory_limit`.
  [[nodiscard]] std::vector<binary::SourceFrame> frames(const binary::CodeFile& file,
                                                        uint64_t address, size_t memory_limit);
  [[nodiscard]] size_t memory() const { return memory_ + all_->split().memory(); }
  // Whether a limit has kept an address from its lines.
  [[nodiscard]] bool hit_limit() const { return hit_limit_; }
  // Why the last split unit that was missed has no inlined calls; or empty.
  [[nodiscard]] const std::string& split_problem() const { return split_problem_; }

 private:
  [[nodiscard]] DwarfUnit* unit_at(const binary::CodeFile& file, Dwarf_Off offset,
                                   size_t memory_limit);
  [[nodiscard]] uint64_t line_table_size(Dwarf_Die& unit) const;

  std::unique_ptr<binary::DwarfUnits> all_;
  std::string split_problem_;
  Limits limits_{};
  double cpu_seconds_ = 0;
  size_t memory_ = 0;
  uint64_t line_bytes_in_libdw_ = 0;
  bool hit_limit_ = false;
  std::map<Dwarf_Off, DwarfUnit> units_;
};

}  // namespace bpfsamp::symbols
