#include "binary/entry_points.h"

#include <map>

#include "base/files.h"
#include "binary/debug_file.h"
#include "binary/mini_debug_info.h"
#include "binary/plt_stubs.h"
#include "binary/symbol_table.h"

namespace bpfsamp::binary {
namespace {

class EntryPointList {
 public:
  EntryPointList(const ElfFile& program, Naming naming) : program_(program), naming_(naming) {}

  // `source` is the program, or a file that has its symbols.
  void add_table(const ElfFile& source, uint32_t type) {
    const Result<ElfSymbols> table = ElfSymbols::of(source, type);
    if (!table) return;
    const std::string names = table->names.bytes(0, 1024 * kMiB);
    const size_t first = entries_.size();
    AdaUnits ada(table->names);
    table->for_each([&](const auto& symbol) {
      ada.notice(symbol);
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names.size()) return;
      const std::string_view name = names.c_str() + symbol.st_name;
      const std::optional<SymbolHome> home = home_of(source, symbol.st_shndx, symbol.st_value);
      if (!names_code(symbol.st_info, home && home->is_code) || is_assembler_mark(name)) return;
      uint64_t address = symbol.st_value;
      // POWER's calls within a file skip the first instructions.
      if (source.header().e_machine == EM_PPC64)
        address += PPC64_LOCAL_ENTRY_OFFSET(symbol.st_other);
      entries_.push_back({std::string(name.substr(0, name.find('@'))), "", offset_of(address),
                          GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC});
    });
    if (naming_ == Naming::kSymbolsOnly) return;
    for (EntryPoint& entry : std::span(entries_).subspan(first))
      entry.name = ada.demangle(entry.symbol);
    if (first == 0) imports_ = std::move(ada);
  }

  void add_stubs() {
    std::multimap<std::optional<uint64_t>, std::string> indirect;
    for (const EntryPoint& entry : entries_) {
      if (entry.is_indirect) indirect.emplace(entry.offset, entry.name);
    }
    for (const PltStubs::Stub& stub : PltStubs(program_).all()) {
      const auto add = [&](const std::string& target) {
        entries_.push_back({"", target + kStubSuffix, offset_of(stub.start)});
      };
      if (!stub.symbol.empty()) add(imports_.demangle(stub.symbol));
      if (stub.resolver == 0) continue;
      for (auto [each, end] = indirect.equal_range(offset_of(stub.resolver)); each != end; ++each)
        add(each->second);
    }
  }

  std::vector<EntryPoint> finish() && { return std::move(entries_); }

 private:
  [[nodiscard]] std::optional<uint64_t> offset_of(uint64_t address) const {
    return program_.layout().offset_of(address, PF_X);
  }

  const ElfFile& program_;
  const Naming naming_;
  AdaUnits imports_;
  std::vector<EntryPoint> entries_;
};

}  // namespace

std::vector<EntryPoint> entry_points(const CodeFile& file, const ElfFile& elf, Naming naming) {
  EntryPointList list(elf, naming);
  if (const std::optional<DebugFile> debug = find_debug_file(file, elf))
    list.add_table(debug->elf, SHT_SYMTAB);
  list.add_table(elf, SHT_SYMTAB);
  list.add_table(elf, SHT_DYNSYM);
  if (const Section* section = elf.section(".gnu_debugdata")) {
    if (const Result<ElfFile> mini = open_mini_debug_info(elf, *section))
      list.add_table(*mini, SHT_SYMTAB);
  }
  if (naming == Naming::kDemangled) list.add_stubs();
  return std::move(list).finish();
}

}  // namespace bpfsamp::binary
