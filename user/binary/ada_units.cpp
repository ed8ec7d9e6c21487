#include "binary/ada_units.h"

#include <absl/strings/ascii.h>

#include "base/files.h"
#include "binary/demangle.h"

namespace bpfsamp::binary {
namespace {

constexpr std::string_view kAdaMainPrefix = "_ada_";
constexpr uint64_t kMaxAdaSearchBytes = 64 * kMiB;

std::string_view root_unit(std::string_view symbol) {
  if (symbol.starts_with(kAdaMainPrefix)) symbol.remove_prefix(kAdaMainPrefix.size());
  return symbol.substr(0, symbol.find("__"));
}

}  // namespace

void AdaUnits::read_units() {
  roots_.emplace();
  for (const uint32_t position : std::exchange(counters_, {})) {
    const std::string name = names_.text(position);
    if (name.ends_with("_E")) roots_->emplace(root_unit(name.substr(0, name.size() - 2)));
  }
  if (roots_->empty()) return;
  const std::string names = names_.bytes(0, kMaxAdaSearchBytes);
  // What any program of GNAT's calls or defines.
  if (names.find("__gnat_") == std::string::npos) return roots_->clear();
  roots_->insert({"ada", "gnat", "interfaces", "system"});
  const std::string mark = '\0' + std::string(kAdaMainPrefix);
  for (size_t at = 0;
       roots_->size() < kMaxUnits && (at = names.find(mark, at)) != std::string::npos;) {
    roots_->emplace(root_unit(names_.text(++at)));
  }
}

std::string AdaUnits::demangle(std::string_view symbol) {
  const std::string_view root = root_unit(symbol);
  if (root.empty() || root == symbol || !absl::ascii_islower(root[0])) {
    return binary::demangle(symbol);
  }
  if (!roots_) read_units();
  return roots_->contains(root) ? demangle_ada(symbol) : binary::demangle(symbol);
}

}  // namespace bpfsamp::binary
