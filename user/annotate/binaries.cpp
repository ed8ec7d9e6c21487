#include "annotate/binaries.h"

#include <fcntl.h>

#include <cstring>

#include <fmt/core.h>

#include "base/confined_open.h"

namespace bpfsamp::annotate {

Result<Fd> open_untrusted(const std::string& path) {
  TimedCalls calls;
  std::optional<Result<Fd>> opened =
      calls.run(TimedCalls::alone(0), [path] { return open_regular(path); });
  if (!opened) return failure(path + " does not answer");
  if (*opened || opened->error().error_number == 0) return std::move(*opened);
  const int number = opened->error().error_number;
  return failure(number == ENOENT
                     ? path + " is missing"
                     : fmt::format("{} cannot be read: {}", path, std::strerror(number)));
}

const Result<binary::CodeFilePtr>& Binaries::file_of(const profile::Frame& frame) {
  const std::pair key(frame.module, frame.build_id);
  if (const auto known = files_.find(key); known != files_.end()) return known->second;
  return files_.emplace(key, open(profile_.strings[frame.module], profile_.strings[frame.build_id]))
      .first->second;
}

Result<binary::CodeFilePtr> Binaries::open(const std::string& path, const std::string& build_id) {
  if (path.empty()) return failure("the result does not say which file it is in");
  if (path.starts_with('[')) return failure(fmt::format("the code of {} is in no file", path));
  if (!client_) {
    spawner_ = TRY(helper::Spawner::start());
    client_.emplace(helper::Role::kNames, *spawner_, calls_, warnings_);
  }
  Result<Fd> fd = open_untrusted(path);
  if (!fd)
    return failure(fd.error().cause + (build_id.empty() ? "" : "; its build ID was " + build_id));
  std::optional<binary::ElfSummary> summary = client_->summarize(*fd, path);
  if (!summary || !summary->is_elf) return failure(path + " has changed: it is no ELF file now");
  if (summary->build_id != build_id && !build_id.empty()) {
    return failure(fmt::format("{} has changed: its build ID was {}, and is {} now", path, build_id,
                               summary->build_id.empty() ? "missing" : summary->build_id));
  }
  if (build_id.empty() && binary::FileStamp::of(fd->get()).changed_ns > profile_.start_unix_ns)
    return failure(path +
                   " may have changed: it is newer than the result, which has no build ID for it");
  binary::CodeFile file{.id = static_cast<uint32_t>(files_.size() + 1),
                        .path = path,
                        .fd = std::move(*fd),
                        .root = std::make_shared<Fd>(::open("/", O_PATH | O_CLOEXEC)),
                        .summary = std::move(*summary)};
  file.held = file.find_held();
  return std::make_shared<const binary::CodeFile>(std::move(file));
}

}  // namespace bpfsamp::annotate
