#include "annotate/source_text.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "annotate/binaries.h"
#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::annotate {
namespace {

uint64_t time_of(const timespec& time) {
  return (static_cast<uint64_t>(time.tv_sec) * 1'000'000'000) + time.tv_nsec;
}

// Where it really is, whatever links led there.
std::filesystem::path real_path(const Fd& fd) {
  std::error_code ignored;
  return std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd.get()), ignored);
}

bool is_public(std::filesystem::path path) {
  struct stat status{};
  for (mode_t needed = S_IROTH; stat(path.c_str(), &status) == 0 && (status.st_mode & needed) != 0;
       needed = S_IXOTH) {
    if (path == path.root_path()) return true;
    path = path.parent_path();
  }
  return false;
}

// A script has no owner that could vouch for it, so it has to look like one.
bool may_show(const Fd& fd, const struct stat& source, const binary::CodeFile* compiled) {
  constexpr std::array kScripts{".py", ".js", ".mjs", ".cjs", ".ts", ".java", ".kt", ".scala"};
  const std::filesystem::path path = real_path(fd);
  if (compiled == nullptr) return std::ranges::count(kScripts, path.extension().string()) > 0;
  struct stat program{};
  return fstat(compiled->fd.get(), &program) == 0 &&
         (program.st_uid == source.st_uid || program.st_uid == geteuid() || is_public(path));
}

Status check_age(const SourceRequest& request, const struct stat& source) {
  struct stat program{};
  if (request.compiled != nullptr && fstat(request.compiled->fd.get(), &program) == 0 &&
      time_of(source.st_mtim) > time_of(program.st_mtim)) {
    return failure(
        fmt::format("{} has changed since {} was built", request.path, request.compiled->path));
  }
  // Unlike the time of modification, this one also tells of an older copy that took its place.
  if (time_of(source.st_ctim) > request.recorded_ns &&
      (request.recorded_ns != 0 || request.compiled == nullptr))
    return failure(request.path + " has changed since the recording");
  return {};
}

}  // namespace

Result<std::map<uint32_t, std::string>> read_source(const SourceRequest& request) {
  constexpr size_t kLargestSource = 64 * kMiB;
  constexpr size_t kLongestLine = 400;
  const Fd fd = TRY(open_untrusted(request.path));
  struct stat status{};
  if (fstat(fd.get(), &status) != 0 || !may_show(fd, status, request.compiled))
    return failure(request.path + " is not shown, since it may be private to another user");
  TRY(check_age(request, status));
  const std::string content = TRY(read_all(fd.get(), request.path, kLargestSource));
  std::map<uint32_t, std::string> lines;
  std::string_view rest = content;
  for (uint32_t number = 1; number <= request.last_line && !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (number >= request.first_line)
      lines[number] = absl::StrReplaceAll(valid_utf8(line.substr(0, kLongestLine)),
                                          {{"\t", "    "}, {"\uFEFF", ""}});
  }
  return lines;
}

}  // namespace bpfsamp::annotate
