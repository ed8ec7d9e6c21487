#include "symbols/jit_file_names.h"

#include <fmt/core.h>

namespace bpfsamp::symbols {
namespace {

// There is no file to count an offset from, and any other would give the address away.
constexpr char kGeneratedCode[] = "[jit]";

}  // namespace

Location JitFileNames::locate(const binary::CodeFile& file, uint64_t offset, size_t /*room*/) {
  return {.module = kGeneratedCode, .frames = {{function(file, offset)}}};
}

std::string JitFileNames::function(const binary::CodeFile& file, uint64_t offset) {
  const std::lock_guard lock(mutex_);
  if (file.early.tmp_folder.valid() && (!map_ || map_->is_unlinked())) {
    Result<Fd> opened =
        runtimes::PerfMap::open_file(file.early.tmp_folder.get(), file.inner_pid, file.owner);
    if (opened) {
      map_.emplace(std::move(*opened));
    } else if (opened.error().error_number != ENOENT) {
      warnings_.add("generated code has no names: " + opened.error().cause);
    }
  }
  if (!map_) return kGeneratedCode;
  std::string name = map_->find(file.base + offset);
  memory_ = map_->memory();
  if (map_->hit_limit()) {
    warnings_.add(fmt::format("/tmp/perf-{}.map is too large: only its later lines are used",
                              file.inner_pid));
  }
  return name.empty() ? kGeneratedCode : name;
}

}  // namespace bpfsamp::symbols
