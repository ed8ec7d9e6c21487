#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"
#include "binary/elf_file.h"

namespace bpfsamp::binary {

// Sections by the end of their names: "info" for .debug_info, .zdebug_info and .debug_info.dwo.
using DwarfSections = std::map<std::string, std::string, std::less<>>;
using DwarfViews = std::map<std::string, std::string_view, std::less<>>;

// The half of an ELF file's DWARF that the linker sees, or the one that -gsplit-dwarf sets aside.
enum class DwarfHalf { kLinked, kSplit };

// Each needs its own choice of sections.
enum class DwarfUse { kLines, kTypes };

// How much of an ELF file's DWARF one use takes.
struct DwarfSize {
  uint64_t bytes = 0;  // Inflated. 0 if there is none.
  bool compressed = false;

  [[nodiscard]] static DwarfSize of(const ElfFile& elf, DwarfUse use,
                                    DwarfHalf half = DwarfHalf::kLinked);
};

// That much, inflated. Check its size first.
[[nodiscard]] Result<DwarfSections> read_dwarf(const ElfFile& elf, DwarfUse use, DwarfHalf half);
[[nodiscard]] DwarfViews views_of(const DwarfSections& sections);

// libdw, on sections that are in memory. Given a file, it would read every section that it knows,
// and open whatever path .gnu_debugaltlink holds. Version 0.188 knows neither zstd nor .dwp files.
class DwarfSession {
 public:
  // The sections' bytes must outlive the result.
  [[nodiscard]] static Result<DwarfSession> begin(const DwarfViews& sections);

  [[nodiscard]] Dwarf* get() const { return dwarf_.get(); }

 private:
  struct End {
    void operator()(Elf* elf) const { elf_end(elf); }
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };

  std::unique_ptr<std::string> section_names_ = std::make_unique<std::string>(1, '\0');
  std::unique_ptr<Elf, End> elf_;
  std::unique_ptr<Dwarf, End> dwarf_;
};

// Calls `visit(root)` for one unit after another while it returns true. dwarf_get_units is avoided:
// it opens the .dwo files that a unit names.
template <typename Visit>
void for_each_unit(Dwarf* dwarf, Visit visit) {
  size_t header_size = 0;
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_nextcu(dwarf, offset, &next, &header_size, nullptr, nullptr, nullptr) == 0;
       offset = next) {
    Dwarf_Die root;
    if (!visit(dwarf_offdie(dwarf, offset + header_size, &root))) return;
  }
}

// 0 if the entry itself has none.
[[nodiscard]] Dwarf_Word number_attribute(Dwarf_Die& entry, unsigned name);
// Also from the entries that this one refers to. Empty if there is none.
[[nodiscard]] std::string_view text_attribute(Dwarf_Die& entry, unsigned name);

}  // namespace bpfsamp::binary
