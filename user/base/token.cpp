#include "base/token.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp {

Result<std::string> read_token(const std::string& path) {
  constexpr size_t kMaxTokenBytes = 8192;
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string text = TRY(read_file(path, kMaxTokenBytes));
  const std::string_view token =
      trim(std::string_view(text).substr(text.starts_with(kByteOrderMark) ? 3 : 0));
  if (token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return mistake(fmt::format("{} does not hold a token", path),
                   "write one word of printable ASCII into it, as `openssl rand -hex 32` gives");
  }
  return std::string(token);
}

}  // namespace bpfsamp
