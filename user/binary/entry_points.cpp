#include "binary/entry_points.h"

#include "base/files.h"
#include "binary/symbol_table.h"

namespace bpfsamp::binary {

std::vector<EntryPoint> entry_points(const ElfFile& elf, const LoadLayout& layout) {
  std::vector<EntryPoint> entries;
  for (const uint32_t table : {SHT_SYMTAB, SHT_DYNSYM}) {
    const Section* symbols = elf.section_of_type(table);
    const Section* strings = symbols != nullptr ? elf.linked(*symbols) : nullptr;
    if (strings == nullptr) continue;
    const std::string names = elf.content(*strings).bytes(0, 1024 * kMiB);
    for_each_symbol(elf, *symbols, [&](const auto& symbol) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
          symbol.st_name >= names.size()) {
        return;
      }
      uint64_t address = symbol.st_value;
      // POWER's calls within a file skip the first instructions.
      if (elf.header().e_machine == EM_PPC64) address += PPC64_LOCAL_ENTRY_OFFSET(symbol.st_other);
      const std::string_view name = names.c_str() + symbol.st_name;
      entries.push_back({std::string(name.substr(0, name.find('@'))),
                         layout.offset_of(address, PF_X), type == STT_GNU_IFUNC});
    });
  }
  return entries;
}

}  // namespace bpfsamp::binary
