#include "symbols/generated_names.h"

#include <fmt/core.h>

namespace bpfsamp::symbols {

void GeneratedNames::refresh(const binary::CodeFile& file) {
  refresh_map(file);
  refresh_dump(file);
}

void GeneratedNames::refresh_map(const binary::CodeFile& file) {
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

void GeneratedNames::refresh_dump(const binary::CodeFile& file) {
  if (!has_asked_for_dump_) {
    Result<Fd> opened = file.open(binary::Companion::kJitDump);
    has_asked_for_dump_ = opened.has_value();
    if (opened && opened->valid()) dump_.emplace(std::move(*opened));
  }
  if (!dump_) return;
  dump_->refresh();
  if (dump_->hit_limit() || dump_->is_corrupt()) {
    warnings_.add(fmt::format("jit-{}.dump is {}: only a part of it is used", file.inner_pid,
                              dump_->is_corrupt() ? "corrupt" : "too large"));
  }
}

std::vector<binary::SourceFrame> GeneratedNames::frames(const binary::CodeFile& file,
                                                        uint64_t offset, size_t /*limit*/) {
  const uint64_t address = file.base + offset;
  binary::SourceFrame frame;
  if (dump_) frame = dump_->find(address, time_ns_ != 0 ? time_ns_ : runtimes::JitDump::kLatest);
  if (frame.function.empty() && map_) frame = {map_->find(address)};
  if (frame.function.empty()) frame = {nameless(file, offset)};
  return {std::move(frame)};
}

}  // namespace bpfsamp::symbols
