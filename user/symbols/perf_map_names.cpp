#include "symbols/perf_map_names.h"

#include <fmt/core.h>

namespace bpfsamp::symbols {

void PerfMapNames::refresh(const binary::CodeFile& file) {
  if (!map_ || map_->is_unlinked()) {
    Result<Fd> opened = file.open(binary::Companion::kPerfMap);
    if (opened) {
      map_.emplace(std::move(*opened));
    } else if (opened.error().error_number != ENOENT) {
      warnings_.add("generated code has no names: " + opened.error().cause);
    }
  }
  if (!map_) return;
  map_->refresh();
  if (map_->hit_limit()) {
    warnings_.add(fmt::format("/tmp/perf-{}.map is too large: only its later lines are used",
                              file.inner_pid));
  }
}

std::string PerfMapNames::function(const binary::CodeFile& file, uint64_t offset) {
  std::string name = map_ ? map_->find(file.base + offset) : "";
  return name.empty() ? nameless(file, offset) : name;
}

}  // namespace bpfsamp::symbols
