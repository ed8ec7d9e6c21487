#include "events/uprobe.h"

#include <cxxabi.h>
#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <set>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/text.h"
#include "binary/debug_file.h"
#include "binary/demangle.h"
#include "binary/entry_points.h"
#include "binary/frame_table.h"
#include "binary/go_table.h"
#include "events/unknown_event.h"

namespace bpfsamp::events {
namespace {

// Empty for a name that is not C++, and for the split-off parts of a function.
std::string demangled_function(std::string_view name) {
  if (!name.starts_with("_Z") || name.find('.') != std::string_view::npos) return "";
  const std::unique_ptr<char, decltype(&free)> text(
      abi::__cxa_demangle(std::string(name).c_str(), nullptr, nullptr, nullptr), free);
  return text ? text.get() : "";
}

// From all the places where a report finds names.
std::vector<binary::EntryPoint> all_functions(const binary::CodeFile& file,
                                              const binary::ElfFile& elf) {
  std::vector<binary::EntryPoint> functions = binary::entry_points(elf, elf.layout());
  if (elf.section_of_type(SHT_SYMTAB) != nullptr) return functions;
  if (const auto debug = binary::find_debug_file(file, elf)) {
    std::ranges::move(binary::entry_points(debug->elf, elf.layout()),
                      std::back_inserter(functions));
  } else if (const auto go = binary::GoTable::read(elf)) {
    for (binary::Symbol& symbol : go->all())
      functions.push_back({std::move(symbol.name), elf.layout().offset_of(symbol.start, PF_X)});
  }
  return functions;
}

// "xz+0x4f20". Only the start of a function is sure to be that of an instruction.
Result<std::vector<binary::EntryPoint>> nameless_function(const binary::ElfFile& elf,
                                                          const std::string& name,
                                                          uint64_t offset) {
  std::optional<binary::FrameTable> table = binary::FrameTable::indexed(elf);
  const std::optional<uint64_t> address = elf.layout().address_of(offset);
  const auto entry = table && address ? table->find(*address).entry : std::nullopt;
  if (!entry || entry->start != address) {
    return mistake(fmt::format("no function is known to start at '{}'", name),
                   "a probe elsewhere could corrupt the program");
  }
  return std::vector<binary::EntryPoint>{{name, offset}};
}

Result<std::vector<binary::EntryPoint>> functions_named(const binary::CodeFile& file,
                                                        const binary::ElfFile& elf,
                                                        const std::string& wanted) {
  const std::string& path = file.path;
  if (const std::string prefix = path.substr(path.rfind('/') + 1) + "+0x";
      wanted.starts_with(prefix)) {
    return nameless_function(elf, wanted,
                             parse_digits(wanted.substr(prefix.size()), 16).value_or(0));
  }
  const std::vector<binary::EntryPoint> functions = all_functions(file, elf);
  std::vector<binary::EntryPoint> found;
  for (const binary::EntryPoint& function : functions) {
    if (function.symbol == wanted) found.push_back(function);
  }
  if (!found.empty()) return found;
  std::vector<std::string> names;
  for (const binary::EntryPoint& function : functions) {
    if (function.symbol.find(".cold") != std::string::npos ||
        function.symbol.find(".part.") != std::string::npos)
      continue;
    names.push_back(binary::demangle(function.symbol));
    const bool has_parameters = wanted.find('(') != std::string::npos;
    if (names.back() == wanted || (has_parameters && demangled_function(function.symbol) == wanted))
      found.push_back(function);
  }
  if (!found.empty()) return found;
  const std::string fix = did_you_mean(wanted, names);
  return mistake(
      fmt::format("{} defines no function '{}'", path, wanted),
      fix.empty() ? "it may be inlined, stripped, or in one of the file's libraries" : fix);
}

}  // namespace

Result<UprobeTarget> find_uprobe_target(std::string_view text) {
  const size_t colon = std::min(text.find(':'), text.size());
  const std::string path(trim(text.substr(0, colon)));
  const std::string symbol(trim(text.substr(std::min(colon + 1, text.size()))));
  if (path.empty() || symbol.empty()) {
    return mistake("a uprobe needs a file and a function", "write uprobe:PATH:SYMBOL");
  }
  std::error_code ignored;
  binary::CodeFile file{.path = std::filesystem::weakly_canonical(path, ignored),
                        .fd = Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY))};
  if (!file.fd.valid()) return mistake(system_failure("cannot open " + path).value().cause);
  const Result<binary::ElfFile> elf = binary::ElfFile::open(file.fd.get());
  if (!elf) return mistake(path + " is not an ELF program or library");

  file.root = std::make_shared<Fd>(open("/", O_PATH | O_CLOEXEC));
  file.summary = binary::ElfSummary::of(file.fd.get());
  file.held = file.find_held();
  const std::optional<binary::GoTable> go = binary::GoTable::read(*elf);

  std::set<uint64_t> offsets;
  Convention arguments = Convention::kC;
  bool has_own_convention = false;
  for (const binary::EntryPoint& function : TRY(functions_named(file, *elf, symbol))) {
    if (function.is_indirect) {
      return mistake(fmt::format("'{}' is an indirect function (IFUNC): its symbol is code that "
                                 "picks an implementation once, at start-up",
                                 symbol),
                     "probe a caller, or the implementation if the file has its symbol");
    }
    if (!function.offset)
      return mistake(fmt::format("{} holds no loadable code for '{}'", path, symbol));
    offsets.insert(*function.offset);
    if (go && go->find(elf->layout().address_of(*function.offset).value_or(0)))
      arguments = Convention::kGo;
    // Go's assembly has them on the stack, and a compiler's clone wherever it likes.
    for (const char* mark : {".abi0", ".isra.", ".constprop.", ".part.", ".cold"})
      has_own_convention |= function.symbol.find(mark) != std::string::npos;
  }
  return UprobeTarget{
      path, {offsets.begin(), offsets.end()}, has_own_convention ? Convention::kNone : arguments};
}

}  // namespace bpfsamp::events
