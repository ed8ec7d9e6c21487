#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// What only the machine code of a Go program tells. `machine` is an ELF file's.
namespace bpfsamp::binary {

// The size of the check with which a function asks for more stack, and then starts over; or 0.
// `code` runs from its entry to the end of the first instruction that moves sp.
[[nodiscard]] uint64_t go_stack_check_size(uint16_t machine, std::string_view code);

// These two know x86-64 only.
// How much of runtime.morestack's code runs on the goroutine's own stack.
[[nodiscard]] std::optional<uint64_t> go_code_before_switch(uint16_t machine,
                                                            std::string_view morestack);
// The offset of curg in the runtime's struct m, which differs between releases.
[[nodiscard]] std::optional<uint32_t> go_curg_offset(uint16_t machine,
                                                     std::string_view systemstack);

}  // namespace bpfsamp::binary
