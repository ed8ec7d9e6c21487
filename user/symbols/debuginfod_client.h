#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/warnings.h"
#include "binary/debug_file.h"

namespace bpfsamp::symbols {

// Fetches debug files from the servers in DEBUGINFOD_URLS, and checks them.
class DebuginfodClient {
 public:
  explicit DebuginfodClient(Warnings& warnings);

  // Blocks. After a failure of the servers, it gives them ten minutes' rest.
  [[nodiscard]] std::optional<binary::DebugFile> fetch(const binary::CodeFile& file,
                                                       const std::string& build_id);

 private:
  Warnings& warnings_;
  const bool enabled_;
  uint64_t rest_until_ns_ = 0;
};

}  // namespace bpfsamp::symbols
