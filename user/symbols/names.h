#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "binary/code_file.h"

namespace bpfsamp::symbols {

enum class Detail : uint8_t {
  kCheap,  // Lines and inlined frames only where they cost little.
  kFull,   // Lines and inlined frames wherever there is debug information.
};

enum class Question : uint8_t {
  kFunction,  // Reads no DWARF and uses no network.
  kFrames,    // The function, then what was inlined into it.
  kVariable,  // At an offset from the file's lowest load address, .bss included. May be empty.
  kAccess,    // The data that the instruction accesses.
  kSymoff,    // As kFunction, with the offset into it where that is known: "main+0x1c".
};

// The answers for some offsets of one file.
struct Names {
  struct Frame {
    uint32_t name = 0;  // These two are indexes of `strings`.
    uint32_t source = 0;
    uint32_t line = 0;
    uint32_t start_line = 0;
  };

  // As datatypes::Access.
  struct Access {
    uint32_t type = 0;  // These two are indexes of `strings`.
    uint32_t field = 0;
    uint32_t offset = 0;
    uint32_t size = 0;
    uint32_t direction = 0;
  };

  std::vector<std::string> strings;
  std::vector<Frame> frames;
  std::vector<uint32_t> ends;    // Of each offset's frames, of which it has at least one.
  std::vector<Access> accesses;  // For kAccess, one for each offset, and no frames.

  [[nodiscard]] std::span<const Frame> of(size_t index) const {
    const size_t start = index == 0 ? 0 : ends[index - 1];
    return std::span(frames).subspan(start, ends[index] - start);
  }
  [[nodiscard]] const std::string& first_name(size_t index) const {
    return strings[of(index).front().name];
  }
};

// Names the code in profiled programs' files.
class NameSource {
 public:
  virtual ~NameSource() = default;

  // Offsets point into the instruction: callers take 1 off a return address. Ascending is fastest.
  // Generated code changes, so each offset may have a monotonic time. None, or 0, means the
  // present.
  [[nodiscard]] virtual Names names(const binary::CodeFilePtr& file, Question question,
                                    std::span<const uint64_t> offsets,
                                    std::span<const uint64_t> times = {}) = 0;
};

// A forked child's generated code has the names that it had in the parent, until it gets others.
[[nodiscard]] Names own_or_inherited_names(NameSource& source, const binary::CodeFilePtr& file,
                                           Question question, std::span<const uint64_t> offsets,
                                           std::span<const uint64_t> times = {});

// The answers for a file that cannot be read.
[[nodiscard]] Names missing_names(const binary::CodeFile& file, Question question,
                                  std::span<const uint64_t> offsets);

}  // namespace bpfsamp::symbols
