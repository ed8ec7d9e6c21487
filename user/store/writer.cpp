#include "store/writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <set>

#include <fmt/core.h>

#include "base/files.h"
#include "base/log.h"
#include "store/bounded_sum.h"
#include "store/coverage.h"

namespace bpfsamp::store {
namespace {

constexpr mode_t kPrivateFolder = 0700;
constexpr mode_t kPrivateFile = 0600;
constexpr char kDraftName[] = ".draft";

// Makes what is missing of `path` below `parent`.
Result<Fd> enter(int parent, const std::filesystem::path& path, int flags) {
  Fd folder(openat(parent, ".", O_PATH | O_CLOEXEC));
  for (const std::filesystem::path& part : path) {
    if (part.empty()) continue;
    const int refusal = mkdirat(folder.get(), part.c_str(), kPrivateFolder) == 0 ? 0 : errno;
    Fd inner(openat(folder.get(), part.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC | flags));
    if (!inner.valid())
      return system_failure("cannot make the folder " + path.string(),
                            errno == ENOENT ? refusal : errno);
    folder = std::move(inner);
  }
  Fd readable(openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!readable.valid()) return system_failure("cannot open " + path.string());
  return readable;
}

Status write_draft(const Fd& store, const std::string& path, std::string_view content) {
  const Fd draft(
      openat(store.get(), kDraftName, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kPrivateFile));
  if (!draft.valid()) return system_failure("cannot create " + path);
  TRY(write_all(draft.get(), content, path));
  if (fdatasync(draft.get()) != 0) return system_failure("cannot write " + path);
  return {};
}

}  // namespace

bool may_pass(const Error& error) {
  return error.error_number == ENOSPC || error.error_number == EDQUOT || error.error_number == EIO;
}

Status Writer::open() {
  struct stat held{};
  struct stat named{};
  if (fstat(lock_.get(), &held) == 0 && stat(folder_.c_str(), &named) == 0 &&
      held.st_ino == named.st_ino && held.st_dev == named.st_dev)
    return {};
  Fd folder = TRY(enter(AT_FDCWD, folder_, 0));
  if (flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return system_failure("cannot lock " + folder_);
    return mistake(fmt::format("another bpfsamp serve keeps its store in {}", folder_),
                   "stop it, or give this one another --store");
  }
  unlinkat(folder.get(), kDraftName, 0);
  const Status trial = write_draft(folder, "a file in " + folder_, "");
  unlinkat(folder.get(), kDraftName, 0);
  if (!trial && !may_pass(trial.error())) return trial;
  TRY(list_again());
  lock_ = std::move(folder);
  return {};
}

Status Writer::list_again() {
  listing_ = TRY(Listing::read({folder_}));
  return {};
}

void Writer::relist(std::vector<StoredFile> added, const std::vector<StoredFile>& removed) {
  std::set<std::string> gone;
  for (const StoredFile& file : removed) gone.insert(file.path);
  for (auto* files :
       {&listing_.files, &listing_.summaries, &listing_.obsolete, &listing_.damaged}) {
    for (StoredFile& file : *files) {
      if (!gone.contains(file.path)) added.push_back(std::move(file));
    }
  }
  listing_ = Listing::of(std::move(added));
}

// A file takes its name only when all of it is on the disk.
Status Writer::write(StoredFile file) {
  const std::string name = file.name();
  file.path = std::filesystem::path(folder_) / file.folder() / name;
  const Fd folder = TRY(enter(lock_.get(), file.folder(), O_NOFOLLOW));
  Status status = write_draft(lock_, file.path, *file.content);
  if (status && renameat(lock_.get(), kDraftName, folder.get(), name.c_str()) != 0)
    status = system_failure("cannot create " + file.path);
  if (!status) {
    unlinkat(lock_.get(), kDraftName, 0);
    return status;
  }
  // The file is there whatever these say, and must not be written twice.
  fsync(folder.get());
  if (!file.folder().empty()) fsync(lock_.get());
  file.content.reset();
  relist({std::move(file)}, {});
  return {};
}

Status Writer::append(StoredFile file) {
  const auto newest = std::ranges::max_element(listing_.files, {}, &StoredFile::to_ns);
  file.writer = newest != listing_.files.end() ? newest->writer : std::random_device()();
  file.last = 1;
  for (const auto* files : {&listing_.files, &listing_.damaged}) {
    for (const StoredFile& earlier : *files) {
      if (earlier.is_in_series_of(file)) file.last = std::max(file.last, earlier.last + 1);
    }
  }
  file.first = file.last;
  return write(std::move(file));
}

Status Writer::prune(Limits limits, Now now) {
  std::vector<StoredFile> doomed = listing_.obsolete;
  // The name of a merged file must be on the disk before its inputs go.
  std::set<std::string> folders;
  for (const StoredFile& file : doomed) folders.insert(file.folder());
  for (const std::string& name : folders) {
    const Fd folder = TRY(enter(lock_.get(), name, O_NOFOLLOW));
    if (fsync(folder.get()) != 0 && errno != EINVAL)
      return system_failure("cannot write " + folder_);
  }
  std::ranges::move(beyond_limits(listing_, limits, now), std::back_inserter(doomed));
  if (doomed.empty()) return {};
  Status status;
  std::erase_if(doomed, [&](const StoredFile& file) {
    if (unlink(file.path.c_str()) == 0 || errno == ENOENT) return false;
    status = system_failure("cannot delete " + file.path);
    return true;
  });
  relist({}, doomed);
  return status;
}

Result<bool> Writer::merge_next(Now now) {
  if (!next_merge(listing_, now)) return false;
  TRY(list_again());
  const std::optional<Merge> merge = next_merge(listing_, now);
  if (!merge) return false;
  BoundedSum sum(merge->level.rows, merge->level.slice.count());
  std::vector<Coverage> parts;
  for (const StoredFile& input : merge->inputs) {
    const Result<profile::Profile> profile = input.load();
    if (!profile) {
      if (!is_damage(profile.error())) return Unexpected(profile.error());
      TRY(set_aside(input.path, profile.error()));
      return true;
    }
    sum.add(*profile);
    parts.push_back(Coverage::of(*profile));
  }
  profile::Profile merged = std::move(sum).finish();
  Coverage::join(std::move(parts)).describe(merged);
  StoredFile whole = merge->result();
  whole.content = StoredFile::encode(merged, whole.query).content;
  whole.bytes = whole.content->size();
  TRY(write(std::move(whole)));
  return true;
}

Status Writer::set_aside(const std::string& path, const Error& why) {
  for (const auto* files : {&listing_.files, &listing_.summaries}) {
    const auto file = std::ranges::find(*files, path, &StoredFile::path);
    if (file == files->end()) continue;
    StoredFile damaged = *file;
    damaged.path += kDamagedSuffix;
    if (rename(path.c_str(), damaged.path.c_str()) != 0)
      return system_failure("cannot rename the damaged " + path);
    log::warning(fmt::format("{}; it is left out, and now ends in {}", why.cause, kDamagedSuffix));
    ++files_set_aside_;
    relist({std::move(damaged)}, {*file});
    break;
  }
  return {};
}

}  // namespace bpfsamp::store
