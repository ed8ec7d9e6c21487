#include "events/uprobe.h"

#include <cxxabi.h>
#include <fcntl.h>

#include <memory>
#include <set>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/text.h"
#include "binary/entry_points.h"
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

Result<std::vector<binary::EntryPoint>> functions_named(const binary::ElfFile& elf,
                                                        const std::string& wanted,
                                                        const std::string& path) {
  const std::vector<binary::EntryPoint> functions = binary::entry_points(elf);
  std::vector<binary::EntryPoint> found;
  for (const binary::EntryPoint& function : functions) {
    if (function.symbol == wanted) found.push_back(function);
  }
  if (!found.empty()) return found;
  std::vector<std::string> names;
  for (const binary::EntryPoint& function : functions) {
    const std::string full = demangled_function(function.symbol);
    if (full == wanted || full.starts_with(wanted + '(')) found.push_back(function);
    names.push_back(full.empty() ? function.symbol : full.substr(0, full.find('(')));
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
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file.valid()) return mistake(system_failure("cannot open " + path).value().cause);
  const Result<binary::ElfFile> elf = binary::ElfFile::open(file.get());
  if (!elf) return mistake(path + " is not an ELF program or library");

  std::set<uint64_t> offsets;
  for (const binary::EntryPoint& function : TRY(functions_named(*elf, symbol, path))) {
    if (function.is_indirect) {
      return mistake(fmt::format("'{}' is an indirect function (IFUNC): its symbol is code that "
                                 "picks an implementation once, at start-up",
                                 symbol),
                     "probe a caller, or the implementation if the file has its symbol");
    }
    if (!function.offset)
      return mistake(fmt::format("{} holds no loadable code for '{}'", path, symbol));
    offsets.insert(*function.offset);
  }
  return UprobeTarget{path, {offsets.begin(), offsets.end()}};
}

}  // namespace bpfsamp::events
