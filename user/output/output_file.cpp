#include "output/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/time.h"

namespace bpfsamp::output {
namespace {

constexpr mode_t kPrivate = 0600;

// Holds signals back while it lives.
class HeldSignals {
 public:
  explicit HeldSignals(std::initializer_list<int> numbers) {
    sigemptyset(&held_);
    for (const int number : numbers) sigaddset(&held_, number);
    pthread_sigmask(SIG_BLOCK, &held_, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  void discard() {
    const timespec no_wait{};
    while (sigtimedwait(&held_, nullptr, &no_wait) > 0) continue;
  }

 private:
  sigset_t held_;
  sigset_t before_;
};

// SUDO_UID or SUDO_GID. Without it, -1, for which chown changes nothing.
uint32_t sudo_id(const char* variable) {
  const char* value = geteuid() == 0 ? std::getenv(variable) : nullptr;
  const uint64_t id = parse_number(value == nullptr ? "" : value).value_or(UINT32_MAX);
  return std::min<uint64_t>(id, UINT32_MAX);
}

bool is_caller(uid_t owner) {
  return owner == 0 || owner == geteuid() || owner == sudo_id("SUDO_UID");
}

bool same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

std::string path_of_descriptor(const Fd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

}  // namespace

Status write_to(int fd, const std::string& name,
                const std::function<void(formats::Sink&)>& content) {
  HeldSignals fatal({SIGPIPE, SIGXFSZ});  // write() reports both as errors.
  formats::Sink sink([&](std::string_view bytes) { return write_all(fd, bytes, name); });
  content(sink);
  Status status = sink.flush();
  fatal.discard();
  return !status && status.error().error_number == EPIPE ? Status() : status;
}

Result<OutputFile> OutputFile::open(const std::string& path) {
  OutputFile file;
  const size_t name_start = path.rfind('/') + 1;
  const std::string directory = name_start == 0 ? "." : path.substr(0, name_start);
  file.path_ = path;
  file.name_ = path.substr(name_start);
  file.draft_name_ = fmt::format(".bpfsamp-{}-{}", getpid(), unix_ns());
  file.directory_ = Fd(::open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!file.directory_.valid()) return file.refusal();
  TRY(file.inspect_earlier_file());
  if (!file.in_place_) TRY(file.prepare_draft());
  return file;
}

Unexpected OutputFile::refusal(int error_number) const {
  return mistake(fmt::format("cannot write {}: {}", path_, std::strerror(error_number)),
                 error_number == ENOENT ? "create its directory first" : "choose another path");
}

// Finds out now whatever would make the rename fail after a long run.
Status OutputFile::inspect_earlier_file() {
  struct statx entry{};
  if (statx(directory_.get(), name_.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &entry) != 0) {
    if (errno == ENOENT) return {};
    return refusal();
  }
  const bool is_link = S_ISLNK(entry.stx_mode);
  struct stat target{};
  if (is_caller(entry.stx_uid) && fstatat(directory_.get(), name_.c_str(), &target, 0) == 0) {
    struct stat out{};
    if (is_link && fstat(STDOUT_FILENO, &out) == 0 && same_file(target, out)) {
      file_ = Fd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
      in_place_ = true;
    } else if (S_ISFIFO(target.st_mode) || S_ISCHR(target.st_mode)) {
      file_ = Fd(openat(directory_.get(), name_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
      in_place_ = true;
    }
    if (in_place_) {
      if (fstat(file_.get(), &out) != 0) return refusal(file_.valid() ? errno : EACCES);
      if (!same_file(target, out)) return refusal(ESTALE);
      return {};
    }
  }
  if (S_ISDIR(entry.stx_mode)) return refusal(EISDIR);
  if (!is_link && !S_ISREG(entry.stx_mode)) {
    return mistake(fmt::format("cannot write {}: it is not a regular file", path_),
                   "choose another path");
  }
  if ((entry.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    return mistake(fmt::format("cannot replace {}: it is a mount point", path_),
                   "mount its directory instead of the file");
  }
  if (!is_link && faccessat(directory_.get(), name_.c_str(), W_OK, AT_EACCESS) != 0) {
    return refusal();
  }
  struct stat parent{};
  const bool guarded_by_sticky_bit = fstat(directory_.get(), &parent) == 0 &&
                                     (parent.st_mode & S_ISVTX) != 0 && geteuid() != 0 &&
                                     geteuid() != parent.st_uid && geteuid() != entry.stx_uid;
  if (guarded_by_sticky_bit || (entry.stx_attributes & STATX_ATTR_APPEND) != 0) {
    return refusal(EPERM);
  }
  return {};
}

Status OutputFile::prepare_draft() {
  file_ = Fd(openat(directory_.get(), ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, kPrivate));
  if (file_.valid() && access(path_of_descriptor(file_).c_str(), F_OK) == 0) return {};
  // NFS and others have no nameless files. There a draft exists only while it is being written.
  TRY(create_named_draft());
  file_ = Fd();
  unlinkat(directory_.get(), draft_name_.c_str(), 0);
  draft_is_named_ = true;
  return {};
}

Status OutputFile::create_named_draft() {
  file_ = Fd(openat(directory_.get(), draft_name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
                    kPrivate));
  if (!file_.valid()) return refusal();
  return {};
}

Status OutputFile::complete_draft(const std::function<void(formats::Sink&)>& content) {
  if (draft_is_named_) TRY(create_named_draft());
  TRY(write_to(file_.get(), path_, content));
  fchmod(file_.get(), kPrivate);  // Whatever the umask. It fails where files have no modes.
  if (fchown(file_.get(), sudo_id("SUDO_UID"), sudo_id("SUDO_GID")) != 0) {
    log::warning(fmt::format("cannot give {} to the caller of sudo: {}", path_, strerror(errno)));
  }
  if (fdatasync(file_.get()) != 0) return system_failure("cannot write " + path_);
  return {};
}

Status OutputFile::write(const std::function<void(formats::Sink&)>& content) {
  if (in_place_) return write_to(file_.get(), path_, content);
  if (!draft_is_named_) TRY(complete_draft(content));

  const HeldSignals while_the_draft_has_a_name({SIGINT, SIGTERM, SIGHUP, SIGQUIT});
  const int directory = directory_.get();
  Status status;
  if (draft_is_named_) {
    status = complete_draft(content);
  } else if (linkat(AT_FDCWD, path_of_descriptor(file_).c_str(), directory, draft_name_.c_str(),
                    AT_SYMLINK_FOLLOW) != 0) {
    return system_failure("cannot create " + path_);
  }
  if (status && renameat(directory, draft_name_.c_str(), directory, name_.c_str()) != 0) {
    status = system_failure("cannot replace " + path_);
  }
  if (!status) unlinkat(directory, draft_name_.c_str(), 0);
  return status;
}

}  // namespace bpfsamp::output
