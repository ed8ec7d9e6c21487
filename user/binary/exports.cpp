#include "binary/exports.h"

#include "base/files.h"

namespace bpfsamp::binary {

std::optional<Elf64_Sym> Exports::find(const char* name) const {
  std::optional<Elf64_Sym> found;
  if (tables_.gnu_hash.size() == 0) {
    for_each(name, [&found](std::string_view rest, const Elf64_Sym& symbol) {
      if (rest.empty()) found = symbol;
    });
    return found;
  }
  const auto hash = static_cast<uint32_t>(elf_gnu_hash(name));
  const GnuHash table(tables_.gnu_hash, sizeof(uint64_t));
  table.for_each_in_chain(table.first_of(hash), [&](uint64_t index, uint32_t its_hash) {
    if ((its_hash | 1) != (hash | 1)) return;
    const auto symbol = tables_.symbols_and_beyond.get<Elf64_Sym>(index * sizeof(Elf64_Sym));
    if (symbol && symbol->st_shndx != SHN_UNDEF && tables_.names.text(symbol->st_name) == name)
      found = symbol;
  });
  return found;
}

void Exports::for_each(std::string_view prefix,
                       const std::function<void(std::string_view, const Elf64_Sym&)>& visit) const {
  constexpr size_t kMaxNameBytes = 32 * kMiB;
  size_t visits_left = 4096;
  const std::string names = tables_.names.bytes(0, kMaxNameBytes);
  tables_.symbols.for_each<Elf64_Sym>([&](const Elf64_Sym& symbol) {
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names.size() || visits_left == 0) return;
    const std::string_view text =
        std::string_view(names).substr(symbol.st_name, FileRange::kMaxTextBytes);
    if (!text.starts_with(prefix)) return;
    --visits_left;
    visit(text.substr(prefix.size(), text.find('\0') - prefix.size()), symbol);
  });
}

}  // namespace bpfsamp::binary
