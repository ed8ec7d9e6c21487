#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "binary/code_file.h"
#include "binary/source_frame.h"

namespace bpfsamp::symbols {

struct Location {
  std::string module;  // A path, "[kernel]", "[MODULE]", "[vdso]" or "[jit]".
  std::string build_id;
  uint64_t offset = 0;  // Into the module: never a run-time address.
  std::vector<binary::SourceFrame>
      frames;  // The function, then what was inlined into it. Never empty.
};

// Names addresses. Files are read on first use. All calls are thread-safe.
class Symbolizer {
 public:
  enum class Detail {
    kCheap,  // Lines and inlined frames only where they cost little.
    kFull,   // Lines and inlined frames wherever there is debug information.
  };

  explicit Symbolizer(Detail detail);
  // Beyond `memory_budget` bytes, the files that were used longest ago are read again when needed.
  Symbolizer(Detail detail, size_t memory_budget);
  ~Symbolizer();

  // Addresses point into the instruction: callers take 1 off a return address.
  [[nodiscard]] Location locate(const binary::CodeFile& file, uint64_t offset);
  [[nodiscard]] Location locate_kernel(uint64_t address);
  // locate(...).frames[0].function, without reading DWARF or using the network.
  [[nodiscard]] std::string function(const binary::CodeFile& file, uint64_t offset);
  // The variable at an offset from the file's lowest load address, .bss included; or empty.
  [[nodiscard]] std::string variable(const binary::CodeFile& file, uint64_t image_offset);
  [[nodiscard]] std::string kernel_variable(uint64_t address);

  // What PERF_RECORD_KSYMBOL tells: BPF programs come and go.
  void add_kernel_symbol(uint64_t address, uint32_t size, std::string name);
  void forget(uint32_t file_id);
  // An estimate of the memory that is held for all files, in bytes.
  [[nodiscard]] size_t memory() const;
  // Problems met since the last call, each told once: hidden kernel addresses, a corrupt file.
  [[nodiscard]] std::vector<std::string> take_warnings();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::symbols
