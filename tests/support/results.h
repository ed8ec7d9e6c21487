#pragma once

#include <stdexcept>
#include <string>

#include "base/result.h"

namespace bpfsamp::test {

// The value, or an exception that fails the test with the error's text.
template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().cause + "; " + result.error().fix);
  return detail::unwrap(std::move(result));
}

// "cause; fix", or "no error".
template <typename T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().cause + "; " + result.error().fix;
}

}  // namespace bpfsamp::test
