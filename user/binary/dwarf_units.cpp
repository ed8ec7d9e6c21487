#include "binary/dwarf_units.h"

#include <algorithm>

namespace bpfsamp::binary {

Result<DwarfUnits::Source> DwarfUnits::load(const ElfFile& elf, DwarfUse use) {
  Source source{TRY(read_dwarf(elf, use, DwarfHalf::kLinked))};
  source.session = TRY(DwarfSession::begin(views_of(source.sections)));
  return source;
}

Result<std::unique_ptr<DwarfUnits>> DwarfUnits::open(const DebugFile& found,
                                                     const std::optional<ElfFile>& supplement,
                                                     DwarfUse use, size_t max_units) {
  auto file = std::make_unique<DwarfUnits>();
  file->memory_ = DwarfSize::of(found.elf, use).bytes;
  file->main_ = TRY(load(found.elf, use));
  file->split_.emplace(file->main_->sections, found.path, use);
  if (supplement) {
    if (Result<Source> source = load(*supplement, use)) {
      file->memory_ += DwarfSize::of(*supplement, use).bytes;
      file->supplement_ = std::move(*source);
      dwarf_setalt(file->main_->session->get(), file->supplement_->session->get());
    }
  }
  file->index_units(found.elf, max_units);
  return file;
}

// From the units themselves, since clang writes no .debug_aranges.
void DwarfUnits::index_units(const ElfFile& elf, size_t max_units) {
  constexpr size_t kMeanRangesPerUnit = 32;
  constexpr size_t kLibdwBytesPerUnit = 1024;
  uint64_t lowest = UINT64_MAX;
  for (const Section& section : elf.sections()) {
    if ((section.header.sh_flags & SHF_EXECINSTR) != 0)
      lowest = std::min(lowest, section.header.sh_addr);
  }
  lowest_code_ = lowest;

  for_each_unit(main_->session->get(), [&](Dwarf_Die* unit) {
    const auto add_range = [&](uint64_t start, uint64_t end) {
      if (unit_ranges_.size() == max_units * kMeanRangesPerUnit) return false;
      unit_ranges_.push_back({start, end, dwarf_dieoffset(unit)});
      return true;
    };
    if (unit != nullptr) for_each_code_range(*unit, lowest_code_, nullptr, add_range);
    return ++count_ < max_units;
  });
  // Of the units that claim one copy of an inline function, the first one's was linked.
  std::ranges::sort(unit_ranges_, {},
                    [](const UnitRange& range) { return std::pair(range.start, range.unit); });
  const auto repeats = std::ranges::unique(unit_ranges_, {}, &UnitRange::start);
  unit_ranges_.erase(repeats.begin(), repeats.end());
  memory_ += (count_ * kLibdwBytesPerUnit) + (unit_ranges_.capacity() * sizeof(UnitRange));
}

std::optional<Dwarf_Off> DwarfUnits::unit_at(uint64_t address) const {
  const auto after = std::ranges::upper_bound(unit_ranges_, address, {}, &UnitRange::start);
  if (after == unit_ranges_.begin() || address >= after[-1].end) return std::nullopt;
  return after[-1].unit;
}

bool DwarfUnits::restart_libdw() {
  Result<DwarfSession> fresh = DwarfSession::begin(views_of(main_->sections));
  if (!fresh) return false;
  main_->session.emplace(std::move(*fresh));
  if (supplement_) dwarf_setalt(dwarf(), supplement_->session->get());
  return true;
}

}  // namespace bpfsamp::binary
