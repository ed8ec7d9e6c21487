#include "symbols/elf_names.h"

#include "binary/demangle.h"
#include "binary/mini_debug_info.h"
#include "binary/signal_return.h"

namespace bpfsamp::symbols {

SymbolTables::SymbolTables(const binary::ElfFile& elf, const binary::ElfFile* debug,
                           binary::SymbolTable::Content content) {
  const auto add = [&](const binary::ElfFile& source, uint32_t type) {
    Result<binary::SymbolTable> table = binary::SymbolTable::read(source, type, content);
    if (!table) problem = table.error().cause;
    if (!table || table->empty()) return false;
    tables.push_back(std::move(*table));
    return true;
  };
  complete = (debug != nullptr && add(*debug, SHT_SYMTAB)) || add(elf, SHT_SYMTAB);
  if (complete) return;
  add(elf, SHT_DYNSYM);
  if (const binary::Section* section = elf.section(".gnu_debugdata")) {
    const Result<binary::ElfFile> mini = binary::open_mini_debug_info(elf, *section);
    if (!mini) {
      problem = mini.error().cause;
    } else if (add(*mini, SHT_SYMTAB)) {
      inflated_bytes = mini->size();
    }
  }
  if (elf.sections().empty() && elf.header().e_shoff != 0) problem = "it is cut short or corrupt";
}

std::optional<binary::Symbol> SymbolTables::find(uint64_t address) {
  std::optional<binary::Symbol> best;
  for (binary::SymbolTable& table : tables) {
    std::optional<binary::Symbol> symbol = table.find(address);
    if (symbol && (!best || !best->sized)) best = std::move(symbol);
  }
  return best;
}

size_t SymbolTables::memory() const {
  size_t sum = inflated_bytes;
  for (const binary::SymbolTable& table : tables) sum += table.memory();
  return sum;
}

// In the vDSO, "__vdso_time" tells itself from the C library's "time"; its weak alias would not.
ElfNames::ElfNames(const binary::ElfFile& elf, const binary::ElfFile* debug, bool is_vdso)
    : content_(elf.content()),
      layout_(elf.layout()),
      machine_(elf.header().e_machine),
      symbols_(elf, debug,
               is_vdso ? binary::SymbolTable::Content::kStrongFunctions
                       : binary::SymbolTable::Content::kFunctions),
      functions_(elf),
      stubs_(elf),
      go_(binary::GoTable::read(elf)) {
  if (is_vdso && !symbols_.tables.empty()) name_jump_targets(elf);
}

// Many kernels' vDSO exports a single jump to a nameless function that does all the work.
void ElfNames::name_jump_targets(const binary::ElfFile& elf) {
  for (const binary::Symbol& symbol : symbols_.tables.front().all()) {
    const uint64_t size = symbol.end - symbol.start;
    const binary::FileRange code =
        elf.content().from(elf.layout().offset_of(symbol.start).value_or(UINT64_MAX), size);
    if (size > 16) continue;
    if (elf.header().e_machine == EM_X86_64 && code.get<uint8_t>(size - 5) == 0xe9) {
      jump_targets_.emplace(symbol.end + code.get<int32_t>(size - 4).value_or(0), symbol.name);
    }
    const uint32_t last = code.get<uint32_t>(size - 4).value_or(0);
    if (elf.header().e_machine == EM_AARCH64 && last >> 26 == 0b000101) {
      jump_targets_.emplace(symbol.end - 4 + (static_cast<int32_t>(last << 6) / 16), symbol.name);
    }
  }
}

ElfNames::Function ElfNames::function(uint64_t address) {
  if (std::optional<binary::Symbol> symbol = go_ ? go_->find(address) : std::nullopt) {
    // Go's table counts the padding before a function towards the one before.
    std::optional<Function> next =
        address + 1 == symbol->end ? signal_return(address) : std::nullopt;
    return std::move(next).value_or(Function{std::move(symbol->name), symbol->start});
  }
  std::optional<binary::Symbol> symbol = symbols_.find(address);
  if (!symbol || !symbol->sized || !stubs_.goes_by_looks()) {
    if (std::optional<Function> found = stub(address)) return std::move(*found);
  }
  if (symbol && symbol->sized) return {std::move(symbol->name), symbol->start};

  const std::optional<binary::FrameEntry> entry = functions_.table_entry(address);
  if (!entry || entry->cie->is_signal_frame) {
    if (std::optional<Function> found = signal_return(address)) return std::move(*found);
  }
  if (symbol && !entry && symbols_.complete) return {std::move(symbol->name), symbol->start};
  const std::optional<uint64_t> start = functions_.start(address);
  // A symbol without a size may be followed by functions whose symbols were stripped.
  if (symbol && start && *start <= symbol->start) {
    return {std::move(symbol->name), symbol->start};
  }
  if (!start) return {"", address};
  const auto target = jump_targets_.find(*start);
  return {target == jump_targets_.end() ? "" : target->second, *start};
}

std::optional<ElfNames::Function> ElfNames::stub(uint64_t address) {
  std::optional<binary::PltStubs::Stub> stub = stubs_.find(address);
  if (!stub) return std::nullopt;
  if (const auto resolver = stub->resolver != 0 ? symbols_.find(stub->resolver) : std::nullopt) {
    if (resolver->start == stub->resolver) stub->symbol = resolver->name;
  }
  if (stub->symbol.empty()) return Function{"", stub->start};
  const std::string target = symbols_.tables.empty() ? binary::demangle(stub->symbol)
                                                     : symbols_.tables[0].demangle(stub->symbol);
  return Function{target + binary::kStubSuffix, stub->start};
}

std::optional<ElfNames::Function> ElfNames::signal_return(uint64_t address) {
  const std::optional<uint64_t> offset = layout_.offset_of(address);
  const auto found =
      offset ? binary::find_signal_return(content_, machine_, *offset) : std::nullopt;
  if (!found) return std::nullopt;
  const uint64_t start = address + (found->offset - *offset);
  std::optional<binary::Symbol> symbol = go_ ? go_->find(start) : std::nullopt;
  if (!symbol) symbol = symbols_.find(start);
  const bool is_its_own = symbol && (symbol->sized || symbol->start == start);
  return Function{is_its_own ? std::move(symbol->name) : std::string(found->name), start};
}

size_t ElfNames::memory() const {
  return symbols_.memory() + functions_.memory() + stubs_.memory() + (go_ ? go_->memory() : 0);
}

}  // namespace bpfsamp::symbols
