#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "binary/debug_file.h"
#include "symbols/warnings.h"

namespace bpfsamp::symbols {

// Fetches debug files from the servers in DEBUGINFOD_URLS, into libdebuginfod's usual cache.
// Without that variable, not even the library is loaded. Thread-safe.
class DebuginfodClient {
 public:
  explicit DebuginfodClient(Warnings& warnings);

  [[nodiscard]] bool enabled() const { return enabled_; }
  // Blocks. After a failure of the servers, it gives them ten minutes' rest.
  [[nodiscard]] std::optional<binary::DebugFile> fetch(const std::string& build_id);

 private:
  Warnings& warnings_;
  const bool enabled_;
  std::mutex mutex_;
  uint64_t rest_until_ns_ = 0;
};

}  // namespace bpfsamp::symbols
