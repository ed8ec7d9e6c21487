#include "base/confined_open.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

namespace bpfsamp {
namespace {

// Their files look regular, but reading one can block or consume data: /proc/kmsg, trace_pipe.
bool is_kernel_interface(const struct statfs& system) {
  switch (system.f_type) {
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
      return true;
    default:
      return false;
  }
}

Result<Fd> reopen_for_reading(const Fd& place, const std::string& path) {
  struct stat status{};
  struct statfs system{};
  if (fstat(place.get(), &status) != 0 || fstatfs(place.get(), &system) != 0) {
    return system_failure("cannot examine " + path);
  }
  if (!S_ISREG(status.st_mode) || is_kernel_interface(system)) {
    return failure(path + " is not a regular file");
  }
  // O_NONBLOCK: do not wait for whoever holds a lease on it.
  const std::string link = "/proc/thread-self/fd/" + std::to_string(place.get());
  Fd file(open(link.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.valid()) return system_failure("cannot open " + path);
  return file;
}

}  // namespace

Result<Fd> find_in_root(int root, const std::string& path) {
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  // A rename or mount anywhere during a lookup through ".." makes the kernel ask for a new try.
  for (int tries_left = 8;; --tries_left) {
    Fd place(static_cast<int>(syscall(SYS_openat2, root, path.c_str(), &how, sizeof how)));
    if (place.valid()) return place;
    if (errno != EAGAIN || tries_left == 0) return system_failure("cannot open " + path);
  }
}

Result<Fd> open_regular_in_root(int root, const std::string& path) {
  return reopen_for_reading(TRY(find_in_root(root, path)), path);
}

Result<Fd> open_regular(const std::string& path) {
  const Fd place(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!place.valid()) return system_failure("cannot open " + path);
  return reopen_for_reading(place, path);
}

}  // namespace bpfsamp
