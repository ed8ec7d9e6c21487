#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "binary/elf_file.h"
#include "binary/frame_table.h"
#include "unwind/derived_cfi.h"

namespace bpfsamp::unwind {

// The x86 code of a file that no table describes. It is analyzed a window at a time, when an
// address in it is first asked for.
class X86BareCode {
 public:
  // Addresses that have no table.
  struct Gap {
    uint64_t start;
    uint64_t end;
  };

  // It borrows the file's descriptor. With `has_entry`, the file's entry point is really run.
  X86BareCode(const binary::ElfFile& elf, bool has_entry);

  [[nodiscard]] CfiSpan at(Gap gap, uint64_t address);
  [[nodiscard]] std::optional<DerivedCfi::Function> function_at(Gap gap, uint64_t address);
  // Whether the table says nothing of a function that makes a frame, as some assembly's does.
  [[nodiscard]] bool is_plainly_wrong(const binary::FrameEntry& entry) const;

  [[nodiscard]] size_t memory() const { return memory_; }

 private:
  // Code whose frame is the kernel's doing, which its instructions do not show.
  struct Stub {
    uint64_t start;
    CfiSpan span;
  };
  struct Window {
    uint64_t end;
    DerivedCfi cfi;
    std::vector<Stub> stubs;
  };

  [[nodiscard]] const Window& window_at(Gap gap, uint64_t address);
  [[nodiscard]] static std::vector<Stub> find_stubs(std::string_view bytes, uint64_t address);

  binary::FrameTable::Reader read_;
  std::vector<Gap> bounds_;
  bool is_32_bit_;
  std::vector<X86Code::Entry> entries_;
  std::map<uint64_t, Window> windows_;  // By start.
  size_t memory_ = 0;
};

}  // namespace bpfsamp::unwind
