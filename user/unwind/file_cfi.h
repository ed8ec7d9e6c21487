#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "binary/code_file.h"
#include "binary/elf_file.h"
#include "binary/frame_table.h"
#include "binary/go_table.h"
#include "unwind/bare_code.h"
#include "unwind/function_frames.h"

namespace bpfsamp::unwind {

// Chooses among the sources of cfi_rows for one file, and opens each when it is first needed.
class FileCfi {
 public:
  explicit FileCfi(const binary::CodeFile& file);
  // The tables read through this object.
  FileCfi(const FileCfi&) = delete;
  FileCfi& operator=(const FileCfi&) = delete;

  // Both `offset` and the span's end are offsets into the file.
  [[nodiscard]] CfiSpan at(const binary::CodeFile& file, uint64_t offset);

 private:
  void open_eh_frame(const binary::ElfFile& elf);
  void open_debug_frame(const binary::CodeFile& file, const binary::ElfFile& elf);
  [[nodiscard]] CfiSpan at_address(const binary::CodeFile& file, const binary::ElfFile& elf,
                                   uint64_t address);

  std::optional<binary::ElfFile> elf_;
  std::optional<binary::FrameTable> eh_frame_;
  std::optional<binary::FrameTable> debug_frame_;
  std::optional<binary::GoTable> go_table_;
  bool looked_for_debug_frame_ = false;
  bool is_go_ = false;
  // Neighbouring addresses are asked for in a row.
  std::unique_ptr<FunctionFrames> function_;
  std::unique_ptr<BareCode> bare_code_;
};

}  // namespace bpfsamp::unwind
