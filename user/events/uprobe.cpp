#include "events/uprobe.h"

#include <cxxabi.h>
#include <fcntl.h>
#include <gelf.h>

#include <memory>
#include <set>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/text.h"
#include "events/unknown_event.h"

namespace bpfsamp::events {
namespace {

struct ElfFunction {
  std::string_view name;
  GElf_Sym symbol;
};

std::vector<ElfFunction> defined_functions(Elf* elf) {
  std::vector<ElfFunction> functions;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF) continue;
      if (const char* text = elf_strptr(elf, header.sh_link, symbol.st_name)) {
        const std::string_view name = text;
        functions.push_back({name.substr(0, name.find('@')), symbol});
      }
    }
  }
  return functions;
}

// Empty for a name that is not C++, and for the split-off parts of a function.
std::string demangled_function(std::string_view name) {
  if (!name.starts_with("_Z") || name.find('.') != std::string_view::npos) return "";
  const std::unique_ptr<char, decltype(&free)> text(
      abi::__cxa_demangle(std::string(name).c_str(), nullptr, nullptr, nullptr), free);
  return text ? text.get() : "";
}

Result<std::vector<ElfFunction>> functions_named(Elf* elf, const std::string& wanted,
                                                 const std::string& path) {
  const std::vector<ElfFunction> functions = defined_functions(elf);
  std::vector<ElfFunction> found;
  for (const ElfFunction& function : functions) {
    if (function.name == wanted) found.push_back(function);
  }
  if (!found.empty()) return found;
  std::vector<std::string> names;
  for (const ElfFunction& function : functions) {
    const std::string full = demangled_function(function.name);
    if (full == wanted || full.starts_with(wanted + '(')) found.push_back(function);
    names.push_back(full.empty() ? std::string(function.name) : full.substr(0, full.find('(')));
  }
  if (!found.empty()) return found;
  const std::string fix = did_you_mean(wanted, names);
  return mistake(
      fmt::format("{} defines no function '{}'", path, wanted),
      fix.empty() ? "it may be inlined, stripped, or in one of the file's libraries" : fix);
}

std::optional<uint64_t> entry_offset(Elf* elf, const GElf_Sym& symbol) {
  uint64_t address = symbol.st_value;
  GElf_Ehdr file;
  // POWER's calls within a file skip the first instructions.
  if (gelf_getehdr(elf, &file) != nullptr && file.e_machine == EM_PPC64) {
    address += PPC64_LOCAL_ENTRY_OFFSET(symbol.st_other);
  }
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        address - segment.p_vaddr < segment.p_filesz) {
      return address - segment.p_vaddr + segment.p_offset;
    }
  }
  return std::nullopt;
}

}  // namespace

Result<UprobeTarget> find_uprobe_target(std::string_view text) {
  const size_t colon = std::min(text.find(':'), text.size());
  const std::string path(trim(text.substr(0, colon)));
  const std::string symbol(trim(text.substr(std::min(colon + 1, text.size()))));
  if (path.empty() || symbol.empty()) {
    return mistake("a uprobe needs a file and a function", "write uprobe:PATH:SYMBOL");
  }
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file.valid()) return mistake(system_failure("cannot open " + path).value().cause);
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file.get(), ELF_C_READ, nullptr),
                                                     elf_end);
  if (elf_kind(elf.get()) != ELF_K_ELF) return mistake(path + " is not an ELF program or library");

  std::set<uint64_t> offsets;
  for (const ElfFunction& function : TRY(functions_named(elf.get(), symbol, path))) {
    if (GELF_ST_TYPE(function.symbol.st_info) == STT_GNU_IFUNC) {
      return mistake(fmt::format("'{}' is an indirect function (IFUNC): its symbol is code that "
                                 "picks an implementation once, at start-up",
                                 symbol),
                     "probe a caller, or the implementation if the file has its symbol");
    }
    const std::optional<uint64_t> offset = entry_offset(elf.get(), function.symbol);
    if (!offset) return mistake(fmt::format("{} holds no loadable code for '{}'", path, symbol));
    offsets.insert(*offset);
  }
  return UprobeTarget{path, {offsets.begin(), offsets.end()}};
}

}  // namespace bpfsamp::events
