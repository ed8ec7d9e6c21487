#include "formats/saved_result.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstring>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/text.h"
#include "formats/gzip.h"
#include "formats/readers.h"

namespace bpfsamp::formats {
namespace {

std::string_view as_text(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return trim(bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
}

bool could_be_ours(std::string_view start) {
  return is_gzip(start) || start.starts_with(kStartOfOurPprof) || as_text(start).starts_with('{');
}

profile::Profile read_by_content(std::string_view bytes) {
  const std::string_view text = as_text(bytes);
  if (text.empty()) throw Unreadable("it is empty", kCopyAgain);
  if (text.starts_with('{')) return read_json(bytes);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Unreadable("it is UTF-16 text", "convert it with iconv -f UTF-16 -t UTF-8");
  }
  if (text.starts_with("PERFILE")) throw Unreadable("it is a recording of perf", "use perf report");
  return read_pprof(bytes);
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
  while (bytes.size() < kMiB || could_be_ours(bytes)) {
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
