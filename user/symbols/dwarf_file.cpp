#include "symbols/dwarf_file.h"

#include <dwarf.h>

#include <algorithm>
#include <ctime>

#include "base/byte_reader.h"

namespace bpfsamp::symbols {
namespace {

constexpr size_t kMeanRangesPerUnit = 32;

double thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9);
}

}  // namespace

Result<DwarfFile::Source> DwarfFile::load(const binary::ElfFile& elf) {
  Source source{TRY(read_dwarf(elf, DwarfHalf::kLinked))};
  source.session = TRY(DwarfSession::begin(views_of(source.sections)));
  return source;
}

Result<std::unique_ptr<DwarfFile>> DwarfFile::open(const binary::DebugFile& found,
                                                   const std::optional<binary::ElfFile>& supplement,
                                                   const Limits& limits) {
  auto file = std::make_unique<DwarfFile>();
  file->limits_ = limits;
  file->memory_ = DwarfSize::of(found.elf).bytes;
  file->main_ = TRY(load(found.elf));
  file->split_.emplace(file->main_->sections, found.path);
  if (supplement) {
    if (Result<Source> source = load(*supplement)) {
      file->memory_ += DwarfSize::of(*supplement).bytes;
      file->supplement_ = std::move(*source);
      dwarf_setalt(file->main_->session->get(), file->supplement_->session->get());
    }
  }
  file->index_units(found.elf);
  return file;
}

// From the units themselves, since clang writes no .debug_aranges.
void DwarfFile::index_units(const binary::ElfFile& elf) {
  constexpr size_t kLibdwBytesPerUnit = 1024;
  uint64_t lowest = UINT64_MAX;
  for (const binary::Section& section : elf.sections()) {
    if ((section.header.sh_flags & SHF_EXECINSTR) != 0)
      lowest = std::min(lowest, section.header.sh_addr);
  }
  lowest_code_ = lowest;

  for_each_unit(main_->session->get(), [&](Dwarf_Die* unit) {
    const auto add_range = [&](uint64_t start, uint64_t end) {
      if (unit_ranges_.size() == limits_.units * kMeanRangesPerUnit) return false;
      unit_ranges_.push_back({start, end, dwarf_dieoffset(unit)});
      return true;
    };
    if (unit != nullptr) for_each_code_range(*unit, lowest_code_, nullptr, add_range);
    return ++unit_count_ < limits_.units;
  });
  hit_limit_ = unit_count_ == limits_.units;
  // Of the units that claim one copy of an inline function, the first one's was linked.
  std::ranges::sort(unit_ranges_, {},
                    [](const UnitRange& range) { return std::pair(range.start, range.unit); });
  const auto repeats = std::ranges::unique(unit_ranges_, {}, &UnitRange::start);
  unit_ranges_.erase(repeats.begin(), repeats.end());
  memory_ += (unit_count_ * kLibdwBytesPerUnit) + (unit_ranges_.capacity() * sizeof(UnitRange));
}

uint64_t DwarfFile::line_table_size(Dwarf_Die& unit) const {
  const auto section = main_->sections.find("line");
  if (section == main_->sections.end() || dwarf_hasattr(&unit, DW_AT_stmt_list) == 0) return 0;
  ByteReader table(section->second);
  table.take(number_attribute(unit, DW_AT_stmt_list));
  const auto size = table.get<uint32_t>();
  return size == DWARF3_LENGTH_64_BIT ? table.get<uint64_t>() : size;
}

// Only ending a session makes libdw free the line tables that it has read. The sections stay.
void DwarfFile::restart_libdw() {
  Result<DwarfSession> fresh = DwarfSession::begin(views_of(main_->sections));
  if (!fresh) return;
  main_->session.emplace(std::move(*fresh));
  if (supplement_) dwarf_setalt(main_->session->get(), supplement_->session->get());
  line_bytes_in_libdw_ = 0;
}

DwarfUnit* DwarfFile::unit_at(const binary::CodeFile& file, Dwarf_Off offset, size_t memory_limit) {
  if (const auto found = units_.find(offset); found != units_.end()) return &found->second;
  Dwarf_Die entry;
  if (dwarf_offdie(main_->session->get(), offset, &entry) == nullptr) return nullptr;
  const uint64_t line_bytes = line_table_size(entry);
  if (memory() >= memory_limit || line_bytes > limits_.line_table ||
      cpu_seconds_ > limits_.cpu_seconds) {
    hit_limit_ = true;
    return nullptr;
  }
  const double start = thread_cpu_seconds();
  std::optional<SplitUnit> split;
  if (SplitDwarf::is_skeleton(entry)) {
    Result<SplitUnit> found =
        split_->find(file, entry, std::min(limits_.split_bytes, memory_limit - memory_));
    if (found) {
      split.emplace(std::move(*found));
    } else {
      split_problem_ = found.error().cause;
    }
  }
  DwarfUnit& unit = units_.try_emplace(offset, entry, std::move(split), lowest_code_).first->second;
  cpu_seconds_ += thread_cpu_seconds() - start;
  memory_ += unit.memory();
  // A new session reads all unit headers again, so files with many units restart less often.
  line_bytes_in_libdw_ += line_bytes;
  if (line_bytes_in_libdw_ > (uint64_t{32} << 10) + (unit_count_ * 64)) restart_libdw();
  return &unit;
}

std::vector<binary::SourceFrame> DwarfFile::frames(const binary::CodeFile& file, uint64_t address,
                                                   size_t memory_limit) {
  const auto after = std::ranges::upper_bound(unit_ranges_, address, {}, &UnitRange::start);
  if (after == unit_ranges_.begin() || address >= after[-1].end) return {};
  DwarfUnit* unit = unit_at(file, after[-1].unit, memory_limit);
  if (unit == nullptr) return {};
  const size_t before = unit->memory();
  std::vector<binary::SourceFrame> frames = unit->frames(main_->session->get(), address);
  memory_ += unit->memory() - before;
  return frames;
}

}  // namespace bpfsamp::symbols
