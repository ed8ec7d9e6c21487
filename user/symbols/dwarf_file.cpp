#include "symbols/dwarf_file.h"

#include <dwarf.h>

#include <algorithm>

#include "base/byte_reader.h"
#include "base/time.h"

namespace bpfsamp::symbols {
Result<std::unique_ptr<DwarfFile>> DwarfFile::open(const binary::DebugFile& found,
                                                   const std::optional<binary::ElfFile>& supplement,
                                                   const Limits& limits) {
  auto file = std::make_unique<DwarfFile>();
  file->limits_ = limits;
  file->all_ =
      TRY(binary::DwarfUnits::open(found, supplement, binary::DwarfUse::kLines, limits.units));
  file->memory_ = file->all_->memory();
  file->hit_limit_ = file->all_->count() == limits.units;
  return file;
}

uint64_t DwarfFile::line_table_size(Dwarf_Die& unit) const {
  const auto section = all_->sections().find("line");
  if (section == all_->sections().end() || dwarf_hasattr(&unit, DW_AT_stmt_list) == 0) return 0;
  ByteReader table(section->second);
  table.take(binary::number_attribute(unit, DW_AT_stmt_list));
  const auto size = table.get<uint32_t>();
  return size == DWARF3_LENGTH_64_BIT ? table.get<uint64_t>() : size;
}

DwarfUnit* DwarfFile::unit_at(const binary::CodeFile& file, Dwarf_Off offset, size_t memory_limit) {
  if (const auto found = units_.find(offset); found != units_.end()) return &found->second;
  Dwarf_Die entry;
  if (dwarf_offdie(all_->dwarf(), offset, &entry) == nullptr) return nullptr;
  const uint64_t line_bytes = line_table_size(entry);
  if (memory() >= memory_limit || line_bytes > limits_.line_table ||
      cpu_seconds_ > limits_.cpu_seconds) {
    hit_limit_ = true;
    return nullptr;
  }
  const double start = thread_cpu_seconds();
  std::optional<binary::SplitUnit> split;
  if (binary::SplitDwarf::is_skeleton(entry)) {
    Result<binary::SplitUnit> found =
        all_->split().find(file, entry, std::min(limits_.split_bytes, memory_limit - memory_));
    if (found) {
      split.emplace(std::move(*found));
    } else {
      split_problem_ = found.error().cause;
    }
  }
  DwarfUnit& unit =
      units_.try_emplace(offset, entry, std::move(split), all_->lowest_code()).first->second;
  cpu_seconds_ += thread_cpu_seconds() - start;
  memory_ += unit.memory();
  // Only ending a session makes libdw free the line tables that it has read.
  // A new session reads all unit headers again, so files with many units restart less often.
  line_bytes_in_libdw_ += line_bytes;
  if (line_bytes_in_libdw_ > (uint64_t{32} << 10) + (all_->count() * 64) && all_->restart_libdw())
    line_bytes_in_libdw_ = 0;
  return &unit;
}

std::vector<binary::SourceFrame> DwarfFile::frames(const binary::CodeFile& file, uint64_t address,
                                                   size_t memory_limit) {
  const std::optional<Dwarf_Off> offset = all_->unit_at(address);
  if (!offset) return {};
  DwarfUnit* unit = unit_at(file, *offset, memory_limit);
  if (unit == nullptr) return {};
  const size_t before = unit->memory();
  std::vector<binary::SourceFrame> frames = unit->frames(all_->dwarf(), address);
  memory_ += unit->memory() - before;
  return frames;
}

}  // namespace bpfsamp::symbols
