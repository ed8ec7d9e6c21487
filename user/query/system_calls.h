#pragma once

#include <span>
#include <string_view>

namespace bpfsamp::query {

// By INPUT_SYSCALL. One without a name is "syscall_N".
[[nodiscard]] std::span<const std::string_view> system_call_names();
// By errno, up to the largest that a system call can return. One without a name is "errno_N".
[[nodiscard]] std::span<const std::string_view> error_names();

}  // namespace bpfsamp::query
