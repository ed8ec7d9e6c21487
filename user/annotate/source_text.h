#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/result.h"
#include "binary/code_file.h"

namespace bpfsamp::annotate {

struct SourceRequest {
  std::string path;
  uint32_t first_line = 0;
  uint32_t last_line = 0;
  uint64_t recorded_ns = 0;                    // Unix time, or 0 if it is not known.
  const binary::CodeFile* compiled = nullptr;  // Null for a script.
};

// The lines by their numbers. Fails if the file is missing or may have changed. The path is a
// profiled program's choice, so it also fails if the file could be somebody else's secret.
[[nodiscard]] Result<std::map<uint32_t, std::string>> read_source(const SourceRequest& request);

}  // namespace bpfsamp::annotate
