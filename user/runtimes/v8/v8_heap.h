#pragma once

#include <functional>
#include <string>

#include "runtimes/runtime.h"

namespace bpfsamp::runtimes {

// Where the names and lines are, beyond what the kernel reads. A type that a version lacks is 0.
struct V8Names {
  uint16_t shared_type = 0;
  uint16_t scope_type = 0;
  uint16_t script_type = 0;
  uint16_t bytecode_type = 0;
  uint16_t code_type = 0;
  uint16_t stream_type = 0;
  uint16_t wrapper_type = 0;
  uint16_t positions_type = 0;
  uint16_t shared_name = 0;
  uint16_t scope_locals_index = 0;
  uint16_t scope_variables_index = 0;
  uint16_t script_source = 0;
  uint16_t script_name = 0;
  uint16_t bytecode_header = 0;
  uint16_t bytecode_positions = 0;
  uint16_t code_header = 0;  // Of the object that holds the instructions.
  uint16_t code_data = 0;    // For deoptimization.
  uint16_t code_positions = 0;
  uint16_t data_literals_index = 0;
  uint16_t data_shared_index = 0;
  uint16_t data_inlining_index = 0;
  bool has_breakable_positions = false;
};

// Reads V8's objects, by their addresses without the tag. They may have moved, or be anything.
class V8Heap {
 public:
  V8Heap(Memory& memory, const v8_layout& layout) : memory_(memory), layout_(layout) {}

  [[nodiscard]] Memory& memory() const { return memory_; }
  // What a member refers to, strongly or weakly. 0 for a small integer.
  [[nodiscard]] uint64_t object(uint64_t member) const {
    const uint64_t word = memory_.word(member);
    return (word & 1) != 0 ? word & ~uint64_t{3} : 0;
  }
  [[nodiscard]] int32_t integer(uint64_t member) const { return memory_.get<int32_t>(member + 4); }
  // UINT16_MAX if it is no object.
  [[nodiscard]] uint16_t type(uint64_t address) const;
  [[nodiscard]] bool is_string(uint64_t address) const;
  // Of an array of objects.
  [[nodiscard]] uint64_t element(uint64_t array, uint32_t index) const;
  [[nodiscard]] int32_t integer_element(uint64_t array, uint64_t index) const;
  // Of an array of bytes.
  [[nodiscard]] std::string bytes(uint64_t array) const;
  // The first so many characters of a string, in pieces. Fewer if it cannot be read.
  void read(uint64_t string, size_t limit,
            const std::function<void(std::u16string_view)>& visit) const;
  [[nodiscard]] std::string name(uint64_t string) const;

 private:
  [[nodiscard]] uint32_t length(uint64_t array) const;

  Memory& memory_;
  const v8_layout& layout_;
};

}  // namespace bpfsamp::runtimes
