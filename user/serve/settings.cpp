#include "serve/settings.h"

#include <charconv>
#include <cmath>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::serve {

Result<uint64_t> parse_store_size(std::string_view text) {
  const std::string_view spelled = trim(text);
  double number = 0;
  const char* const end =
      std::from_chars(spelled.begin(), spelled.end(), number, std::chars_format::fixed).ptr;
  const std::string unit = lower_case(trim({end, spelled.end()}));
  for (int power = 0; const std::string prefix : {"", "k", "m", "g", "t"}) {
    const double bytes = std::ldexp(number, 10 * power++);
    const bool fits = bytes >= 64 * 1024 && bytes < 0x1p62;
    if (fits &&
        (unit == prefix || unit == prefix + 'b' || unit == prefix + 'i' || unit == prefix + "ib"))
      return static_cast<uint64_t>(bytes);
  }
  return mistake(fmt::format("--store-size {} is not a size of at least 64 KiB", text),
                 "write one such as 500MiB or 2GiB");
}

Error about_query(const std::string& name, Error error) {
  if (!name.empty()) error.cause = fmt::format("query '{}': {}", name, error.cause);
  return error;
}

}  // namespace bpfsamp::serve
