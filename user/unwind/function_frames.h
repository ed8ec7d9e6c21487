#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "binary/frame_table.h"
#include "unwind/cfi_row.h"

struct Elf;
struct Dwarf_CFI_s;

namespace bpfsamp::unwind {

// A row that holds from the address asked for up to `end`.
struct CfiSpan {
  CfiRow row;
  uint64_t end = 0;
};

// Has libdw interpret the call-frame information of one function.
class FunctionFrames {
 public:
  explicit FunctionFrames(const binary::FrameEntry& entry);
  FunctionFrames(const FunctionFrames&) = delete;
  FunctionFrames& operator=(const FunctionFrames&) = delete;
  ~FunctionFrames();

  [[nodiscard]] bool covers(uint64_t address) const { return start_ <= address && address < end_; }
  [[nodiscard]] CfiSpan at(uint64_t address) const;

 private:
  uint64_t start_;
  uint64_t end_;
  std::string image_;
  Elf* elf_ = nullptr;
  Dwarf_CFI_s* cfi_ = nullptr;
};

}  // namespace bpfsamp::unwind
