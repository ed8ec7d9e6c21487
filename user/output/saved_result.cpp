#include "output/saved_result.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/text.h"
#include "output/gzip.h"
#include "output/readers.h"

namespace bpfsamp::output {
namespace {

profile::Profile read_by_content(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string_view text = trim(bytes.substr(bytes.starts_with(kByteOrderMark) ? 3 : 0));
  if (text.empty()) throw Unreadable("it is empty", kCopyAgain);
  if (text.starts_with('{')) return read_json(bytes);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Unreadable("it is UTF-16 text", "convert it with iconv -f UTF-16 -t UTF-8");
  }
  if (text.starts_with("PERFILE")) throw Unreadable("it is a recording of perf", "use perf report");
  return read_pprof(bytes);
}

Result<std::string> read_input(const std::string& path) {
  if (path == "-") return read_all(STDIN_FILENO, "stdin", kLargestFile);
  struct stat file{};
  if (stat(path.c_str(), &file) != 0)
    return mistake(system_failure("cannot open " + path).value().cause);
  if (static_cast<size_t>(file.st_size) > kLargestFile) {
    return failure(fmt::format("{} is larger than the limit of {} MiB", path, kLargestFile / kMiB));
  }
  return read_file(path, kLargestFile);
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

}  // namespace bpfsamp::output
