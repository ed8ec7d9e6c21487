#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "binary/code_file.h"
#include "binary/source_frame.h"
#include "datatypes/access.h"

namespace bpfsamp::symbols {

// All that has been read about one CodeFile, which every call passes again.
class FileNames {
 public:
  virtual ~FileNames() = default;

  // Comes before each batch of questions, since the file may have changed.
  virtual void refresh(const binary::CodeFile& file) = 0;
  // The monotonic time that the next questions are about, or 0 for the present.
  virtual void choose_time(uint64_t /*time_ns*/) {}
  // The function, then what was inlined into it. Lines may take memory until there is `limit`.
  [[nodiscard]] virtual std::vector<binary::SourceFrame> frames(const binary::CodeFile& file,
                                                                uint64_t offset, size_t /*limit*/) {
    return {{function(file, offset)}};
  }
  [[nodiscard]] virtual std::string function(const binary::CodeFile& file, uint64_t offset) = 0;
  [[nodiscard]] virtual std::string symoff(const binary::CodeFile& file, uint64_t offset) {
    return function(file, offset);
  }
  [[nodiscard]] virtual std::string variable(const binary::CodeFile& /*file*/,
                                             uint64_t /*image_offset*/) {
    return {};
  }
  [[nodiscard]] virtual datatypes::Access access(const binary::CodeFile& /*file*/,
                                                 uint64_t /*offset*/, size_t /*limit*/) {
    return {};
  }
  [[nodiscard]] virtual size_t memory() const = 0;
};

// "file+0xoffset", for code without a name.
[[nodiscard]] std::string nameless(const binary::CodeFile& file, uint64_t offset);

}  // namespace bpfsamp::symbols
