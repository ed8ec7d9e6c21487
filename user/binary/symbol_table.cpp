#include "binary/symbol_table.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include <fmt/core.h>

#include "base/files.h"
#include "binary/dynamic_tables.h"

namespace bpfsamp::binary {
namespace {

constexpr uint64_t kMaxSymbols = 2'000'000;
constexpr uint64_t kMaxSymbolSize = (uint64_t{1} << 29) - 1;
// How many earlier symbols may end before one that encloses them, and how many aliases compete.
constexpr ptrdiff_t kMaxNeighbours = 64;

}  // namespace

bool is_assembler_mark(std::string_view name) {
  return name.starts_with(".L") ||
         (name.starts_with('$') && (name.size() == 2 || name.find('.') == 2));
}

Result<ElfSymbols> ElfSymbols::of(const ElfFile& elf, uint32_t type) {
  ElfSymbols table{.is_64_bit = elf.is_64_bit()};
  if (const Section* section = elf.section_of_type(type)) {
    const Section* names = elf.linked(*section);
    table.entries = elf.content(*section);
    if (names != nullptr) table.names = elf.content(*names);
    if (names == nullptr || table.entries.size() != section->header.sh_size ||
        table.names.size() != names->header.sh_size) {
      return failure("its symbol table is cut short or corrupt");
    }
  } else if (type == SHT_DYNSYM) {
    const DynamicTables dynamic = DynamicTables::of(elf);
    table.entries = dynamic.symbols;
    table.names = dynamic.names;
  }
  if (table.entries.size() / elf.symbol_size() > kMaxSymbols) {
    return failure(fmt::format("it has more than {} symbols", kMaxSymbols));
  }
  return table;
}

std::optional<SymbolHome> home_of(const ElfFile& elf, uint16_t section, uint64_t address) {
  if (section < elf.sections().size()) {
    const GElf_Shdr& header = elf.sections()[section].header;
    const uint64_t position = address - header.sh_addr;
    if ((header.sh_flags & SHF_ALLOC) == 0 || position >= header.sh_size) return std::nullopt;
    return SymbolHome{header.sh_size - position, (header.sh_flags & SHF_EXECINSTR) != 0};
  }
  if (!elf.sections().empty() || section == SHN_UNDEF || section >= SHN_LORESERVE)
    return std::nullopt;
  for (const GElf_Phdr& segment : elf.segments()) {
    const uint64_t position = address - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && position < segment.p_memsz)
      return SymbolHome{segment.p_memsz - position, (segment.p_flags & PF_X) != 0};
  }
  return std::nullopt;
}

Result<SymbolTable> SymbolTable::read(const ElfFile& elf, uint32_t type, Content content) {
  const ElfSymbols symbols = TRY(ElfSymbols::of(elf, type));
  SymbolTable table;
  table.names_ = symbols.names;
  table.ada_ = AdaUnits(symbols.names);
  table.owned_fd_ = elf.owned_fd();
  table.entries_.reserve(symbols.entries.size() / elf.symbol_size());
  const auto add = [&](const auto& symbol) { table.add(elf, symbol, content); };
  if (!symbols.for_each(add)) return failure("it is cut short");
  table.sort();
  table.settle_labels();
  return table;
}

template <typename ElfSymbol>
void SymbolTable::add(const ElfFile& elf, const ElfSymbol& symbol, Content content) {
  const std::optional<SymbolHome> home = home_of(elf, symbol.st_shndx, symbol.st_value);
  if (symbol.st_name == 0 || !home) return;
  if (!home->is_code) ada_.notice(symbol);

  const int type = GELF_ST_TYPE(symbol.st_info);
  const int binding = GELF_ST_BIND(symbol.st_info);
  const bool sized = symbol.st_size != 0;
  if (content == Content::kVariables) {
    if (!sized || (type != STT_OBJECT && (type != STT_NOTYPE || home->is_code))) return;
  } else if (!names_code(symbol.st_info, home->is_code)) {
    return;
  }
  if (content == Content::kStrongFunctions && binding == STB_WEAK) return;

  const uint64_t size = sized ? symbol.st_size : home->bytes_left;
  entries_.push_back({symbol.st_value, symbol.st_name,
                      static_cast<uint32_t>(std::min(size, kMaxSymbolSize)), sized,
                      binding == STB_LOCAL, binding == STB_WEAK});
}

// First into short ranges of addresses, which is three times as fast as one large sort.
void SymbolTable::sort() {
  if (entries_.empty()) return;
  const auto [lowest, highest] = std::ranges::minmax(entries_, {}, &Entry::start);
  const int shift = std::bit_width((highest.start - lowest.start) / entries_.size()) + 1;
  const auto range_of = [low = lowest.start, shift = std::min(shift, 63)](const Entry& entry) {
    return (entry.start - low) >> shift;
  };
  std::vector<uint32_t> ends(range_of(highest) + 1);
  for (const Entry& entry : entries_) ++ends[range_of(entry)];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
  std::vector<Entry> sorted(entries_.size());
  for (const Entry& entry : entries_) sorted[ends[range_of(entry)]++] = entry;
  uint32_t start = 0;
  for (const uint32_t end : ends) {
    std::sort(sorted.begin() + std::exchange(start, end), sorted.begin() + end,
              [](const Entry& a, const Entry& b) {
                if (a.start != b.start) return a.start < b.start;
                if (a.sized != b.sized) return a.sized > b.sized;
                return a.size != b.size ? a.size > b.size : a.local > b.local;
              });
  }
  entries_ = std::move(sorted);
}

// A symbol without a size is a mere label inside one that has a size, and else ends at the next.
void SymbolTable::settle_labels() {
  uint64_t covered = 0;
  std::erase_if(entries_, [&](const Entry& entry) {
    if (entry.sized) covered = std::max(covered, entry.start + entry.size);
    return !entry.sized && entry.start < covered;
  });
  uint64_t next = UINT64_MAX;
  for (size_t i = entries_.size(); i-- > 0;) {
    Entry& entry = entries_[i];
    if (!entry.sized) entry.size = std::min<uint64_t>(entry.size, next - entry.start);
    if (i > 0 && entries_[i - 1].start != entry.start) next = entry.start;
  }
}

std::optional<Symbol> SymbolTable::find(uint64_t address) {
  auto end = std::ranges::upper_bound(entries_, address, {}, &Entry::start);
  for (ptrdiff_t looked = 0; looked < kMaxNeighbours && end != entries_.begin(); ++looked, --end) {
    const Entry& last = end[-1];
    if (address - last.start >= last.size) continue;
    auto first = end - 1;
    while (first != entries_.begin() && end - first < kMaxNeighbours &&
           first[-1].start == last.start && first[-1].size == last.size) {
      --first;
    }
    const std::string& name = name_of({first, end});
    if (name.empty()) break;
    return Symbol{name, last.start, last.start + last.size, last.sized != 0};
  }
  return std::nullopt;
}

const std::string& SymbolTable::name_of(std::span<const Entry> aliases) {
  constexpr size_t kEntryOverhead = 64;
  if (known_bytes_ > 2 * kMiB) {
    known_names_.clear();
    known_bytes_ = 0;
  }
  const auto [known, is_new] = known_names_.try_emplace(aliases.data() - entries_.data());
  if (is_new) {
    known->second = demangle(best_name(aliases));
    known_bytes_ += known->second.size() + kEntryOverhead;
  }
  return known->second;
}

// The name that callers write: "write", not "__write" or "__GI___libc_write".
std::string SymbolTable::best_name(std::span<const Entry> aliases) const {
  using Rank = std::tuple<bool, size_t, bool, size_t, std::string>;
  std::optional<Rank> best;
  for (const Entry& alias : aliases) {
    std::string name = names_.text(alias.name);
    name.resize(std::min(name.size(), name.find('@')));
    if (name.empty() || is_assembler_mark(name)) continue;
    const size_t size = name.size();
    const size_t underscores = name.find_first_not_of('_');
    Rank rank{alias.local != 0, underscores, alias.weak != 0, size, std::move(name)};
    if (!best || rank < *best) best = std::move(rank);
  }
  return best ? std::get<std::string>(std::move(*best)) : std::string();
}

std::vector<Symbol> SymbolTable::all() {
  std::vector<Symbol> symbols;
  for (const Entry& entry : entries_) {
    if (std::optional<Symbol> symbol = find(entry.start)) symbols.push_back(std::move(*symbol));
  }
  return symbols;
}

}  // namespace bpfsamp::binary
