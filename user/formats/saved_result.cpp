#include "formats/saved_result.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/text.h"
#include "formats/gzip.h"
#include "formats/readers.h"

namespace bpfsamp::formats {
namespace {

std::string_view without_mark(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

// Every pprof profile has small field numbers and lengths near its start.
bool is_text(std::string_view bytes) {
  constexpr size_t kLookedAt = 256;
  return std::ranges::none_of(bytes.substr(0, kLookedAt), [](unsigned char byte) {
    return byte < '\t' || byte == 0x10 || byte == 0x12;
  });
}

// A frame's name may begin with a brace too, as PHP's "{main}" does.
bool is_json(std::string_view text) {
  if (!text.starts_with('{')) return false;
  const std::string_view rest = trim(text.substr(1));
  return rest.empty() || rest.starts_with('"') || rest.starts_with('}');
}

bool could_be_a_profile(std::string_view start) {
  constexpr unsigned kLastPprofField = 15;
  const unsigned first_field = static_cast<unsigned char>(start.front()) >> 3;
  return is_gzip(start) || is_text(start) || trim(without_mark(start)).starts_with('{') ||
         (first_field >= 1 && first_field <= kLastPprofField && !start.starts_with("PERFILE"));
}

profile::Profile read_by_content(std::string_view bytes) {
  const std::string_view text = trim(without_mark(bytes));
  if (text.empty()) throw Unreadable("it is empty", kCopyAgain);
  if (is_json(text)) return read_json(bytes);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Unreadable("it is UTF-16 text", "convert it with iconv -f UTF-16 -t UTF-8");
  }
  if (text.starts_with("PERFILE"))
    throw Unreadable("it is a recording of perf",
                     "use perf report, or fold its stacks: perf script report stackcollapse");
  return is_text(bytes) ? read_folded(without_mark(bytes)) : read_pprof(bytes);
}

// Of a foreign file it reads only enough to say what it is.
Result<std::string> read_input(const std::string& path) {
  const Fd input(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat file{};
  if (!input.valid() || fstat(input.get(), &file) != 0) {
    return mistake(fmt::format("cannot open {}: {}", path, std::strerror(errno)));
  }
  std::string bytes;
  std::array<char, 65536> piece;
  while (bytes.size() < kMiB || could_be_a_profile(bytes)) {
    if (std::max<size_t>(bytes.size(), file.st_size) > kLargestFile) {
      return failure(
          fmt::format("{} is larger than the limit of {} MiB", path, kLargestFile / kMiB));
    }
    bytes.reserve(file.st_size);
    const ssize_t size = read(input.get(), piece.data(), piece.size());
    if (size < 0) return system_failure("cannot read " + path);
    if (size == 0) break;
    bytes.append(piece.data(), size);
  }
  return bytes;
}

}  // namespace

Result<profile::Profile> parse_saved_result(std::string_view bytes) {
  std::string unpacked;
  if (is_gzip(bytes)) {
    unpacked = TRY(gunzip(bytes, kLargestUnpacked));
    bytes = unpacked;
  }
  try {
    return read_by_content(bytes);
  } catch (const Unreadable& error) {
    return failure(error.what(), error.fix);
  }
}

Result<profile::Profile> load_saved_result(const std::string& path) {
  const std::string bytes = TRY(read_input(path));
  Result<profile::Profile> profile = parse_saved_result(bytes);
  if (!profile)
    profile.error().cause = fmt::format("cannot read {}: {}", path, profile.error().cause);
  return profile;
}

}  // namespace bpfsamp::formats
