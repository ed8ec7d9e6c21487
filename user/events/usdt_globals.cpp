#include "events/usdt_globals.h"

#include "base/files.h"
#include "binary/debug_file.h"
#include "binary/symbol_table.h"
#include "events/uprobe.h"

namespace bpfsamp::events {
namespace {

void add_variables(const binary::ElfFile& source, uint32_t type, GlobalAddresses& addresses) {
  const Result<binary::ElfSymbols> table = binary::ElfSymbols::of(source, type);
  if (!table) return;
  const std::string names = table->names.bytes(0, 1024 * kMiB);
  table->for_each([&](const auto& symbol) {
    if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx == SHN_UNDEF ||
        symbol.st_name >= names.size())
      return;
    const std::string_view name = names.c_str() + symbol.st_name;
    std::optional<uint64_t>& address =
        addresses.try_emplace(std::string(name.substr(0, name.find('@'))), symbol.st_value)
            .first->second;
    if (address != symbol.st_value) address.reset();
  });
}

}  // namespace

GlobalAddresses read_global_addresses(const std::string& path, const binary::ElfFile& elf) {
  GlobalAddresses addresses;
  add_variables(elf, SHT_SYMTAB, addresses);
  add_variables(elf, SHT_DYNSYM, addresses);
  if (const Result<binary::CodeFile> file = probed_code_file(path, elf)) {
    if (const std::optional<binary::DebugFile> debug = find_debug_file(*file, elf))
      add_variables(debug->elf, SHT_SYMTAB, addresses);
  }
  return addresses;
}

}  // namespace bpfsamp::events
