#include "serve/settings.h"

#include <fmt/core.h>

namespace bpfsamp::serve {

Error about_query(const std::string& name, Error error) {
  if (!name.empty()) error.cause = fmt::format("query '{}': {}", name, error.cause);
  return error;
}

}  // namespace bpfsamp::serve
