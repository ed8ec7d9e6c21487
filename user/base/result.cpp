#include "base/result.h"

#include <system_error>

namespace bpfsamp {
namespace {

std::string usual_fix(int error_number) {
  switch (error_number) {
    case EMFILE:
      return "raise the limit on open files (ulimit -n)";
    case ENOMEM:
      return "free some memory, or raise the memory limit";
    case ENOSPC:
      return "free some space there";
    default:
      return {};
  }
}

}  // namespace

Unexpected failure(std::string cause, std::string fix) {
  return Unexpected(Error{Error::Kind::kFailure, std::move(cause), std::move(fix)});
}

Unexpected mistake(std::string cause, std::string fix) {
  return Unexpected(Error{Error::Kind::kMistake, std::move(cause), std::move(fix)});
}

Unexpected unsupported(Unexpected error) {
  error.value().is_unsupported = true;
  return error;
}

Unexpected system_failure(std::string_view operation, int error_number) {
  return Unexpected(
      Error{Error::Kind::kFailure,
            std::string(operation) + ": " + std::generic_category().message(error_number),
            usual_fix(error_number), error_number});
}

}  // namespace bpfsamp
