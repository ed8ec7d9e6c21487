#pragma once

#include <optional>

#include "base/warnings.h"
#include "runtimes/jit_dump.h"
#include "runtimes/perf_map.h"
#include "symbols/file_names.h"

namespace bpfsamp::symbols {

// The names of a process's generated code: from its jitdump, or else its perf map.
class GeneratedNames : public FileNames {
 public:
  explicit GeneratedNames(Warnings& warnings) : warnings_(warnings) {}

  void refresh(const binary::CodeFile& file) override;
  void choose_time(uint64_t time_ns) override { time_ns_ = time_ns; }
  std::vector<binary::SourceFrame> frames(const binary::CodeFile& file, uint64_t offset,
                                          size_t limit) override;
  std::string function(const binary::CodeFile& file, uint64_t offset) override {
    return std::move(frames(file, offset, 0).front().function);
  }
  size_t memory() const override {
    return (map_ ? map_->memory() : 0) + (dump_ ? dump_->memory() : 0);
  }

 private:
  void refresh_map(const binary::CodeFile& file);
  void refresh_dump(const binary::CodeFile& file);

  Warnings& warnings_;
  std::optional<runtimes::PerfMap> map_;
  std::optional<runtimes::JitDump> dump_;
  bool has_asked_for_dump_ = false;
  uint64_t time_ns_ = 0;
};

}  // namespace bpfsamp::symbols
