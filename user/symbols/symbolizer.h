#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "symbols/debuginfod_client.h"
#include "symbols/file_cache.h"
#include "symbols/names.h"

namespace bpfsamp::symbols {

// Reads names from files, each on its first use. For one thread at a time.
class Symbolizer : public NameSource {
 public:
  explicit Symbolizer(Detail detail);
  // Beyond `memory_budget` bytes, the files that were used longest ago are read again when needed.
  Symbolizer(Detail detail, size_t memory_budget);

  // The file must stay open until forget().
  [[nodiscard]] Names names(const binary::CodeFilePtr& file, Question question,
                            std::span<const uint64_t> offsets,
                            std::span<const uint64_t> times = {}) override;

  void forget(uint32_t file_id) { files_.forget(file_id); }
  // An estimate of the memory that is held for all files, in bytes.
  [[nodiscard]] size_t memory() const { return files_.memory(); }
  // Problems met since the last call, each told once, such as a corrupt file.
  [[nodiscard]] std::vector<std::string> take_warnings() { return warnings_.take(); }

 private:
  const Detail detail_;
  Warnings warnings_;
  DebuginfodClient debuginfod_{warnings_};
  FileCache files_;
};

}  // namespace bpfsamp::symbols
