#pragma once

#include <cstdint>
#include <string>

#include "binary/code_file.h"
#include "symbols/symbolizer.h"

namespace bpfsamp::symbols {

// All that has been read about one CodeFile, which every call passes again. Thread-safe.
class FileNames {
 public:
  virtual ~FileNames() = default;

  // `room` is how many more bytes of memory lines may take.
  [[nodiscard]] virtual Location locate(const binary::CodeFile& file, uint64_t offset,
                                        size_t room) = 0;
  [[nodiscard]] virtual std::string function(const binary::CodeFile& file, uint64_t offset) = 0;
  [[nodiscard]] virtual std::string variable(const binary::CodeFile& file,
                                             uint64_t image_offset) = 0;
  // Never waits for another call.
  [[nodiscard]] virtual size_t memory() const = 0;
};

}  // namespace bpfsamp::symbols
