#include "binary/split_dwarf.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "base/byte_reader.h"

namespace bpfsamp::binary {
namespace {

constexpr size_t kLibdwBytesPerSession = 16 << 10;
constexpr size_t kMaxUnitsInDwo = 100'000;
// To dwarf_ranges(), the offsets 0 and 1 mean the start and the end of its work.
constexpr size_t kRangesPadding = 16;

std::string_view tail_of(std::string_view bytes, uint64_t position) {
  return bytes.substr(std::min<uint64_t>(position, bytes.size()));
}

template <typename T>
T number_at(std::string_view bytes, uint64_t position) {
  return ByteReader(tail_of(bytes, position)).get<T>();
}

std::string_view part_of(const DwarfSections& sections, std::string_view part) {
  const auto found = sections.find(part);
  return found == sections.end() ? std::string_view() : found->second;
}

size_t bytes_of(const DwarfSections& sections) {
  size_t sum = 0;
  for (const auto& [part, bytes] : sections) sum += bytes.size();
  return sum;
}

// What a skeleton and its split unit have in common.
uint64_t unit_id(Dwarf_Die& unit) {
  uint64_t id = 0;
  dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  return id;
}

// One unit's shares of a package's sections; empty if it has none. The index is a header, the IDs
// and rows of a hash table, the kind of each column, and then rows of offsets and rows of sizes.
DwarfViews shares_of(const DwarfSections& package, uint64_t id) {
  constexpr uint64_t kHeaderBytes = 16;
  constexpr uint64_t kMaxColumns = 16;
  constexpr uint64_t kMaxProbes = 1024;
  const std::string_view index = part_of(package, "cu_index");
  const uint64_t columns = number_at<uint32_t>(index, 4);
  const uint64_t units = number_at<uint32_t>(index, 8);
  const uint64_t slots = number_at<uint32_t>(index, 12);
  uint64_t row = 0;
  for (uint64_t probe = 0; row == 0 && probe < std::min(slots, kMaxProbes); ++probe) {
    const uint64_t slot = (id + (probe * (id >> 32 | 1))) & (slots - 1);
    if (number_at<uint64_t>(index, kHeaderBytes + (slot * 8)) == id)
      row = number_at<uint32_t>(index, kHeaderBytes + (slots * 8) + (slot * 4));
  }
  if (row == 0 || columns > kMaxColumns) return {};
  const auto cell = [&](uint64_t line, uint64_t column) {
    return number_at<uint32_t>(index,
                               kHeaderBytes + (slots * 12) + ((line * columns + column) * 4));
  };
  std::map<uint32_t, const char*> parts{
      {DW_SECT_INFO, "info"}, {DW_SECT_ABBREV, "abbrev"}, {DW_SECT_STR_OFFSETS, "str_offsets"}};
  const bool is_gnu = number_at<uint16_t>(index, 0) < 5;
  if (!is_gnu) parts[DW_SECT_RNGLISTS] = "rnglists";
  parts[DW_SECT_LOCLISTS] = is_gnu ? "loc" : "loclists";
  DwarfViews shares{{"str", part_of(package, "str")}};
  for (uint64_t column = 0; column < columns; ++column) {
    const auto part = parts.find(cell(0, column));
    if (part == parts.end()) continue;
    shares[part->second] = tail_of(part_of(package, part->second), cell(row, column))
                               .substr(0, cell(units + row, column));
  }
  return shares;
}

// An index is into the offsets that follow the header, and those count from its end.
uint64_t indexed_list(std::string_view lists, uint64_t index) {
  return number_at<uint32_t>(lists, 0) == DWARF3_LENGTH_64_BIT
             ? 20 + number_at<uint64_t>(lists, 20 + (index * 8))
             : 12 + uint64_t{number_at<uint32_t>(lists, 12 + (index * 4))};
}

}  // namespace

ptrdiff_t SplitUnit::ranges_offset(Dwarf_Die& entry) const {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&entry, DW_AT_ranges, &attribute) == nullptr) return 0;
  uint64_t offset = ranges_base_ + number_attribute(entry, DW_AT_ranges);
  if (attribute.form == DW_FORM_rnglistx) offset = indexed_list(range_lists_, offset);
  return offset < range_lists_.size() ? static_cast<ptrdiff_t>(offset) : 1;
}

ptrdiff_t SplitUnit::locations_offset(Dwarf_Attribute& location) const {
  Dwarf_Word offset = 0;
  const bool is_indexed = location.form == DW_FORM_loclistx;
  // The lists of DWARF 4 hold whole addresses, and so need no base.
  if (location_lists_.empty() || (!is_indexed && location.form != DW_FORM_sec_offset)) return 0;
  if (dwarf_formudata(&location, &offset) != 0) return 1;
  if (is_indexed) offset = indexed_list(location_lists_, offset);
  return offset < location_lists_.size() ? static_cast<ptrdiff_t>(offset) : 1;
}

bool SplitDwarf::is_skeleton(Dwarf_Die& unit) {
  return dwarf_hasattr(&unit, DW_AT_dwo_name) != 0 || dwarf_hasattr(&unit, DW_AT_GNU_dwo_name) != 0;
}

// Empty if there is no such file.
Result<DwarfSections> SplitDwarf::read(const CodeFile& file, const std::string& path,
                                       uint64_t limit) const {
  const Result<ElfFile> elf = file.open(Companion::kInRoot, path).and_then(ElfFile::adopt);
  if (!elf) return DwarfSections();
  if (memory_ + DwarfSize::of(*elf, use_, DwarfHalf::kSplit).bytes > limit) {
    return failure("its split DWARF takes too much memory");
  }
  return read_dwarf(*elf, use_, DwarfHalf::kSplit);
}

void SplitDwarf::find_package(const CodeFile& file, uint64_t limit) {
  std::vector<std::string> paths{file.path, kDebugFolder + file.path};
  if (path_ != file.path) paths.push_back(path_);
  for (const std::string& path : paths) {
    package_ = read(file, path + ".dwp", limit);
    if (!*package_ || !(*package_)->empty()) break;
  }
  if (*package_) memory_ += bytes_of(**package_);
}

Result<SplitUnit> SplitDwarf::find(const CodeFile& file, Dwarf_Die& skeleton, uint64_t limit) {
  if (!package_) find_package(file, limit);
  if (*package_) {
    DwarfViews shares = shares_of(**package_, unit_id(skeleton));
    if (!shares.empty()) return join(skeleton, std::move(shares));
  }
  const bool is_gnu = dwarf_hasattr(&skeleton, DW_AT_dwo_name) == 0;
  const std::filesystem::path name =
      text_attribute(skeleton, is_gnu ? DW_AT_GNU_dwo_name : DW_AT_dwo_name);
  const std::filesystem::path beside = std::filesystem::path(file.path).parent_path();
  for (const std::filesystem::path& path :
       {beside / text_attribute(skeleton, DW_AT_comp_dir) / name, beside / name,
        beside / name.filename()}) {
    auto sections = std::make_unique<const DwarfSections>(TRY(read(file, path, limit)));
    if (sections->empty()) continue;
    Result<SplitUnit> unit = join(skeleton, views_of(*sections));
    if (!unit) continue;
    memory_ += bytes_of(*sections);
    unit->own_sections_ = std::move(sections);
    return unit;
  }
  if (!*package_) return Unexpected(package_->error());
  return failure("a .dwo file is missing or of another build, and no .dwp file stands in for it");
}

// Addresses stay in the program, and so do the range lists of DWARF 4.
Result<SplitUnit> SplitDwarf::join(Dwarf_Die& skeleton, DwarfViews sections) {
  SplitUnit unit;
  const bool is_gnu = dwarf_hasattr(&skeleton, DW_AT_dwo_name) == 0;
  sections["addr"] =
      tail_of(part_of(linked_, "addr"),
              number_attribute(skeleton, is_gnu ? DW_AT_GNU_addr_base : DW_AT_addr_base));
  if (is_gnu) {
    if (padded_ranges_.empty()) {
      padded_ranges_.append(kRangesPadding, '\0').append(part_of(linked_, "ranges"));
      memory_ += padded_ranges_.size();
    }
    sections["ranges"] = padded_ranges_;
    unit.ranges_base_ = kRangesPadding + number_attribute(skeleton, DW_AT_GNU_ranges_base);
  }
  unit.range_lists_ = sections[is_gnu ? "ranges" : "rnglists"];
  if (const auto lists = sections.find("loclists"); lists != sections.end())
    unit.location_lists_ = lists->second;
  dwarf_lowpc(&skeleton, &unit.base_address_);
  unit.session_ = TRY(DwarfSession::begin(sections));
  size_t looked = 0;
  for_each_unit(unit.dwarf(), [&](Dwarf_Die* root) {
    if (root != nullptr && unit_id(*root) == unit_id(skeleton)) unit.root_ = *root;
    return unit.root_.cu == nullptr && ++looked < kMaxUnitsInDwo;
  });
  if (unit.root_.cu == nullptr) return failure("its .dwp file is corrupt");
  memory_ += kLibdwBytesPerSession;
  return unit;
}

}  // namespace bpfsamp::binary
