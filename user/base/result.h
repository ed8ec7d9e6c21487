#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include <tl/expected.hpp>

namespace bpfsamp {

struct Error {
  // The values are the exit statuses.
  enum class Kind { kFailure = 1, kMistake = 2 };

  Kind kind = Kind::kFailure;
  std::string cause;
  std::string fix;  // Empty where the user can do nothing about it.
  int error_number = 0;
  bool is_unsupported = false;  // The same request may work on another machine.
};

template <typename T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Unexpected = tl::unexpected<Error>;

// Something went wrong although the call was right.
[[nodiscard]] Unexpected failure(std::string cause, std::string fix = {});
// The user asked for something that cannot be.
[[nodiscard]] Unexpected mistake(std::string cause, std::string fix = {});
// The same error, marked as depending on this machine's hardware, kernel or files.
[[nodiscard]] Unexpected unsupported(Unexpected error);
// "OPERATION: No such file or directory", with the usual fix for exhausted resources.
[[nodiscard]] Unexpected system_failure(std::string_view operation, int error_number = errno);

namespace detail {
template <typename T>
T unwrap(Result<T>&& result) {
  return std::move(*result);
}
inline void unwrap(Status&& /*status*/) {}
}  // namespace detail

}  // namespace bpfsamp

// Yields the value of a Result, or returns its error from the enclosing function.
#define TRY(...)                                                                  \
  ({                                                                              \
    auto try_result = (__VA_ARGS__);                                              \
    if (!try_result) return ::bpfsamp::Unexpected(std::move(try_result.error())); \
    ::bpfsamp::detail::unwrap(std::move(try_result));                             \
  })
