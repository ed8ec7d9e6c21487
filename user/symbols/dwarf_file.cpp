#include "symbols/dwarf_file.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>

#include <fmt/core.h>

namespace bpfsamp::symbols {
namespace {

constexpr size_t kMeanRangesPerUnit = 32;

double thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9);
}

// "info" for .debug_info and .zdebug_info; empty for a section that is not DWARF.
std::string_view dwarf_part(const binary::Section& section) {
  if (section.header.sh_type == SHT_NOBITS) return {};
  for (const std::string_view prefix : {".debug_", ".zdebug_"}) {
    if (section.name.starts_with(prefix))
      return std::string_view(section.name).substr(prefix.size());
  }
  return {};
}

bool is_needed_for_lines(const binary::Section& section) {
  constexpr std::array<std::string_view, 9> kParts{
      "info", "abbrev", "line", "line_str", "str", "str_offsets", "addr", "ranges", "rnglists"};
  return std::ranges::find(kParts, dwarf_part(section)) != kParts.end();
}

// libdw reads every section that it knows, and opens whatever path .gnu_debugaltlink holds.
// This changes only libelf's copy of the section headers.
void hide_other_sections(const binary::ElfFile& elf) {
  for (const binary::Section& section : elf.sections()) {
    if (section.header.sh_type == SHT_NULL || is_needed_for_lines(section) ||
        elf_ndxscn(section.handle) == elf.header().e_shstrndx) {
      continue;
    }
    GElf_Shdr header = section.header;
    header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section.handle, &header);
  }
}

// libdw hands out pointers into string sections on trust that they end in a zero.
void terminate_strings(const binary::ElfFile& elf) {
  for (const binary::Section& section : elf.sections()) {
    if (dwarf_part(section) != "str" && dwarf_part(section) != "line_str") continue;
    Elf_Data* data = elf_getdata(section.handle, nullptr);
    if (data != nullptr && data->d_buf != nullptr && data->d_size > 0) {
      static_cast<char*>(data->d_buf)[data->d_size - 1] = '\0';
    }
  }
}

}  // namespace

DwarfSize DwarfSize::of(const binary::ElfFile& elf) {
  DwarfSize size;
  for (const binary::Section& section : elf.sections()) {
    if (!is_needed_for_lines(section)) continue;
    const uint64_t bytes = elf.memory_size(section);
    size.bytes += bytes;
    size.compressed |= bytes > section.header.sh_size;
  }
  return size;
}

Result<DwarfFile::Source> DwarfFile::load(binary::ElfFile elf) {
  hide_other_sections(elf);
  std::unique_ptr<Dwarf, End> dwarf(dwarf_begin_elf(elf.get(), DWARF_C_READ, nullptr));
  if (!dwarf) return failure(fmt::format("libdw cannot read its DWARF: {}", dwarf_errmsg(-1)));
  terminate_strings(elf);
  return Source{std::move(elf), std::move(dwarf)};
}

Result<std::unique_ptr<DwarfFile>> DwarfFile::open(binary::ElfFile elf,
                                                   std::optional<binary::ElfFile> supplement,
                                                   const Limits& limits) {
  auto file = std::make_unique<DwarfFile>();
  file->limits_ = limits;
  file->memory_ = DwarfSize::of(elf).bytes;
  file->main_ = TRY(load(std::move(elf)));
  if (supplement) {
    const uint64_t size = DwarfSize::of(*supplement).bytes;
    if (Result<Source> source = load(std::move(*supplement))) {
      file->memory_ += size;
      file->supplement_ = std::move(*source);
      dwarf_setalt(file->main_->dwarf.get(), file->supplement_->dwarf.get());
    }
  }
  file->index_units();
  return file;
}

// From the units themselves, since clang writes no .debug_aranges. dwarf_get_units is avoided:
// it opens the .dwo files that a unit names.
void DwarfFile::index_units() {
  constexpr size_t kLibdwBytesPerUnit = 1024;
  uint64_t lowest = UINT64_MAX;
  for (const binary::Section& section : main_->elf.sections()) {
    if ((section.header.sh_flags & SHF_EXECINSTR) != 0)
      lowest = std::min(lowest, section.header.sh_addr);
  }
  lowest_code_ = lowest;

  Dwarf* dwarf = main_->dwarf.get();
  size_t header_size = 0;
  for (Dwarf_Off offset = 0, next = 0;
       unit_count_ < limits_.units &&
       dwarf_nextcu(dwarf, offset, &next, &header_size, nullptr, nullptr, nullptr) == 0;
       offset = next, ++unit_count_) {
    Dwarf_Die unit;
    if (dwarf_offdie(dwarf, offset + header_size, &unit) == nullptr) continue;
    for_each_code_range(unit, lowest_code_, [&](uint64_t start, uint64_t end) {
      if (unit_ranges_.size() == limits_.units * kMeanRangesPerUnit) return false;
      unit_ranges_.push_back({start, end, offset + header_size});
      return true;
    });
  }
  hit_limit_ = unit_count_ == limits_.units;
  // Of the units that claim one copy of an inline function, the first one's was linked.
  std::ranges::sort(unit_ranges_, {},
                    [](const UnitRange& range) { return std::pair(range.start, range.unit); });
  const auto repeats = std::ranges::unique(unit_ranges_, {}, &UnitRange::start);
  unit_ranges_.erase(repeats.begin(), repeats.end());
  memory_ += (unit_count_ * kLibdwBytesPerUnit) + (unit_ranges_.capacity() * sizeof(UnitRange));
}

uint64_t DwarfFile::line_table_size(Dwarf_Die& unit) const {
  Dwarf_Attribute attribute;
  Dwarf_Word offset = 0;
  if (dwarf_formudata(dwarf_attr(&unit, DW_AT_stmt_list, &attribute), &offset) != 0) return 0;
  for (const binary::Section& section : main_->elf.sections()) {
    const Elf_Data* data =
        dwarf_part(section) == "line" ? elf_getdata(section.handle, nullptr) : nullptr;
    if (data == nullptr || offset > data->d_size || data->d_size - offset < 12) continue;
    const char* table = static_cast<const char*>(data->d_buf) + offset;
    uint64_t size = 0;
    memcpy(&size, table, sizeof(uint32_t));
    if (size == DWARF3_LENGTH_64_BIT) memcpy(&size, table + sizeof(uint32_t), sizeof size);
    return size;
  }
  return 0;
}

// Only ending a session makes libdw free the line tables that it has read. The sections stay.
void DwarfFile::restart_libdw() {
  Dwarf* fresh = dwarf_begin_elf(main_->elf.get(), DWARF_C_READ, nullptr);
  if (fresh == nullptr) return;
  main_->dwarf.reset(fresh);
  if (supplement_) dwarf_setalt(fresh, supplement_->dwarf.get());
  line_bytes_in_libdw_ = 0;
}

DwarfUnit* DwarfFile::unit_at(Dwarf_Off offset, size_t memory_limit) {
  if (const auto found = units_.find(offset); found != units_.end()) return &found->second;
  Dwarf_Die entry;
  if (dwarf_offdie(main_->dwarf.get(), offset, &entry) == nullptr) return nullptr;
  const uint64_t line_bytes = line_table_size(entry);
  if (memory_ >= memory_limit || line_bytes > limits_.line_table ||
      cpu_seconds_ > limits_.cpu_seconds) {
    hit_limit_ = true;
    return nullptr;
  }
  const double start = thread_cpu_seconds();
  DwarfUnit& unit = units_.try_emplace(offset, entry, lowest_code_).first->second;
  cpu_seconds_ += thread_cpu_seconds() - start;
  memory_ += unit.memory();
  // A new session reads all unit headers again, so files with many units restart less often.
  line_bytes_in_libdw_ += line_bytes;
  if (line_bytes_in_libdw_ > (uint64_t{32} << 10) + (unit_count_ * 64)) restart_libdw();
  return &unit;
}

std::vector<binary::SourceFrame> DwarfFile::frames(uint64_t address, size_t memory_limit) {
  const auto after = std::ranges::upper_bound(unit_ranges_, address, {}, &UnitRange::start);
  if (after == unit_ranges_.begin() || address >= after[-1].end) return {};
  DwarfUnit* unit = unit_at(after[-1].unit, memory_limit);
  if (unit == nullptr) return {};
  const size_t before = unit->memory();
  std::vector<binary::SourceFrame> frames = unit->frames(main_->dwarf.get(), address);
  memory_ += unit->memory() - before;
  return frames;
}

}  // namespace bpfsamp::symbols
