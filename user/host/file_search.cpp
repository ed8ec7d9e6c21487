#include "host/file_search.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <climits>

#include <fmt/core.h>

#include "base/confined_open.h"
#include "base/files.h"
#include "base/text.h"
#include "base/time.h"
#include "binary/file_stamp.h"

namespace bpfsamp::host {
namespace {

struct stat status_of(const Fd& fd) {
  struct stat status{};
  fstat(fd.get(), &status);
  return status;
}

// These filesystems show stat() other numbers than they show the memory manager.
bool renumbers(const Fd& fd) {
  struct statfs filesystem{};
  fstatfs(fd.get(), &filesystem);
  const auto type = static_cast<uint32_t>(filesystem.f_type);
  return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC || type == FUSE_SUPER_MAGIC;
}

bool has_same_inode(const Fd& fd, const Mapping& mapping) {
  const struct stat status = status_of(fd);
  return status.st_ino == mapping.inode && (status.st_dev == mapping.device || renumbers(fd));
}

// By now the range may hold something else.
Fd open_range(pid_t thread, const Mapping& range, const Mapping& wanted) {
  const std::string link =
      fmt::format("/proc/{}/map_files/{:x}-{:x}", thread, range.start, range.end);
  auto fd = open_regular(link);
  if (!fd) return {};
  if (status_of(*fd).st_ino == wanted.inode) return std::move(*fd);
  std::array<char, PATH_MAX> path;
  const ssize_t size = readlink(link.c_str(), path.data(), path.size());
  const bool same_path =
      size > 0 &&
      plain_mapping_name({path.data(), static_cast<size_t>(size)}).ends_with(wanted.name);
  return same_path && renumbers(*fd) ? std::move(*fd) : Fd();
}

// The range was split or merged since, but some range still maps the file.
Fd open_any_range(pid_t thread, const Mapping& wanted) {
  for (const Mapping& range : read_mappings(thread)) {
    if (range.inode == wanted.inode && range.name == wanted.name) {
      return open_range(thread, range, wanted);
    }
  }
  return {};
}

Fd open_path(const Fd& root, const Mapping& mapping, Writes writes) {
  auto fd = open_regular_in_root(root.get(), mapping.name);
  if (!fd || !has_same_inode(*fd, mapping)) return {};
  // Inode numbers come back at once, and a file can be rewritten in place.
  if (writes == Writes::kSpoilIt && changed_since(*fd, mapping.time_ns)) return {};
  return std::move(*fd);
}

}  // namespace

bool changed_since(const Fd& fd, uint64_t time_ns) {
  const uint64_t changed = binary::nanoseconds_of(binary::cached_status(fd.get()).stx_ctime);
  const uint64_t age = monotonic_ns() - time_ns;
  const uint64_t now = unix_ns();
  return changed > now - age && changed <= now;
}

Root Root::of(pid_t thread) {
  Fd root(open(fmt::format("/proc/{}/root", thread).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct statx status{};
  if (!root.valid() || statx(root.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status) != 0)
    return {};
  return {std::move(root), {status.stx_mnt_id, status.stx_ino}};
}

FoundFile find_mapped_file(const Mapping& mapping, const Mapper& mapper, Writes writes) {
  const pid_t thread = live_thread(mapper.pid);
  FoundFile found{open_range(thread, mapping, mapping), Root::of(thread)};
  // Process 1 has the host's root, where we ourselves are in a container.
  for (const pid_t guide : {thread, mapper.parent, getpid(), 1}) {
    if (found.fd.valid()) return found;
    Root candidate = Root::of(guide);
    if (candidate.directory.valid()) found.fd = open_path(candidate.directory, mapping, writes);
    if (found.fd.valid() && !found.root.directory.valid()) found.root = std::move(candidate);
  }
  if (!found.fd.valid()) found.fd = open_any_range(thread, mapping);
  return found;
}

CodeOwner find_code_owner(const Mapper& mapper) {
  const pid_t thread = live_thread(mapper.pid);
  // Of a process that is gone, the likeliest is that it shared its parent's root and user.
  const pid_t guide = thread != 0 ? thread : mapper.parent;
  const ProcessStatus status(guide);
  return {Root::of(guide),
          static_cast<pid_t>(thread != 0 ? status.last("NStgid").value_or(mapper.pid) : mapper.pid),
          static_cast<uid_t>(status.first("Uid").value_or(0))};
}

}  // namespace bpfsamp::host
