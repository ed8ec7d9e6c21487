#pragma once

#include <optional>

#include "base/warnings.h"
#include "runtimes/perf_map.h"
#include "symbols/file_names.h"

namespace bpfsamp::symbols {

// The names of a process's generated code.
class PerfMapNames : public FileNames {
 public:
  explicit PerfMapNames(Warnings& warnings) : warnings_(warnings) {}

  void refresh(const binary::CodeFile& file) override;
  std::string function(const binary::CodeFile& file, uint64_t offset) override;
  size_t memory() const override { return map_ ? map_->memory() : 0; }

 private:
  Warnings& warnings_;
  std::optional<runtimes::PerfMap> map_;
};

}  // namespace bpfsamp::symbols
