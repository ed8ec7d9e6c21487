#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "runtimes/perf_map.h"
#include "symbols/file_names.h"
#include "symbols/warnings.h"

namespace bpfsamp::symbols {

// The names of a process's generated code.
class JitFileNames : public FileNames {
 public:
  explicit JitFileNames(Warnings& warnings) : warnings_(warnings) {}

  Location locate(const binary::CodeFile& file, uint64_t offset, size_t room) override;
  std::string function(const binary::CodeFile& file, uint64_t offset) override;
  std::string variable(const binary::CodeFile& /*file*/, uint64_t /*image_offset*/) override {
    return {};
  }
  size_t memory() const override { return memory_; }

 private:
  Warnings& warnings_;
  std::mutex mutex_;
  std::optional<runtimes::PerfMap> map_;
  std::atomic<size_t> memory_ = 0;
};

}  // namespace bpfsamp::symbols
