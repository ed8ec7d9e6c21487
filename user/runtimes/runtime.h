#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "binary/source_frame.h"
#include "bpfsamp/runtimes/jit_walk.h"
#include "bpfsamp/runtimes/layouts.h"
#include "runtimes/memory.h"

namespace bpfsamp::binary {
class ElfFile;
}

// The language runtimes whose frames the kernel can follow.
namespace bpfsamp::runtimes {

struct Range {
  uint64_t start = 0;
  uint64_t end = 0;

  [[nodiscard]] bool holds(uint64_t place) const { return place - start < end - start; }
};

// What a helper has read of a runtime's file.
struct RuntimeFile {
  uint64_t anchor = 0;      // An offset into the file's code.
  std::vector<Range> code;  // Likewise: Python's evaluation loop, or V8's builtins.
  // Constants, and addresses that count from the anchor. Sorted by name.
  std::vector<std::string> names;
  std::vector<int64_t> values;
  std::string table;  // Python's _Py_DebugOffsets.

  void add(std::string name, int64_t value);
  // Of the first name that begins so.
  [[nodiscard]] std::optional<int64_t> find(std::string_view prefix) const;
};

// A frame that the kernel has captured, and the instruction of its native frame if it has one.
struct Captured {
  script_frame frame{};
  uint64_t pc = 0;           // 0 within the runtime's file.
  bool is_doubtful = false;  // Its function may not be the one at `pc`, so that must be proved.

  [[nodiscard]] uint32_t kind() const { return script_kind_of(frame.function); }
  [[nodiscard]] uint64_t address() const { return script_function(frame.function); }
};

// Names the frames of one process image, and remembers its functions.
class FrameReader {
 public:
  virtual ~FrameReader() = default;

  // The function, then what was inlined into it. None if it is no longer there, and one without
  // a name if the language hides it.
  [[nodiscard]] virtual std::vector<binary::SourceFrame> frames(Memory& memory,
                                                                const Captured& captured) = 0;
  // An estimate.
  [[nodiscard]] size_t bytes() const { return bytes_; }

 protected:
  void count(size_t bytes) { bytes_ += bytes; }

 private:
  size_t bytes_ = 0;
};

// One build of a runtime. Its readers borrow from it.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // For the kernel, without its anchor.
  [[nodiscard]] virtual runtime layout() const = 0;
  [[nodiscard]] virtual std::unique_ptr<FrameReader> reader(uint64_t anchor_address) const = 0;
  // As the kernel's step. `walk` is a JitWalker.
  [[nodiscard]] virtual bool step(jit_walk& /*walk*/) const { return false; }
  // As the kernel's walk of an interpreter, for a thread that is not running. Whole, or none.
  [[nodiscard]] virtual std::vector<Captured> interpreted_frames(
      Memory& /*memory*/, uint64_t /*anchor_address*/, uint64_t /*thread_pointer*/) const {
    return {};
  }
};

using RuntimePtr = std::shared_ptr<const Runtime>;

struct RuntimeType {
  runtime_kind kind;
  const char* label;      // As in results.
  const char* signature;  // What only its files export.
  RuntimeFile (*describe)(const binary::ElfFile& elf);
  // Null if that process cannot tell yet.
  Result<RuntimePtr> (*open)(const RuntimeFile& file, Memory& memory, uint64_t anchor_address);
};

// These two parse the file, and so are for a helper.
[[nodiscard]] runtime_kind recognize(const binary::ElfFile& elf);
[[nodiscard]] RuntimeFile describe(int fd);
// Null if there is none.
[[nodiscard]] const RuntimeType* type_of(uint32_t kind);

extern const RuntimeType kPython;
extern const RuntimeType kHotSpot;
extern const RuntimeType kV8;

// For `describe`. Sets the anchor to the page of an address.
void anchor_at(const binary::ElfFile& elf, uint64_t address, RuntimeFile& file);

}  // namespace bpfsamp::runtimes
