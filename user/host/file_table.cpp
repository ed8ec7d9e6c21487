#include "host/file_table.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include <fmt/core.h>

#include "base/confined_open.h"
#include "base/files.h"
#include "base/text.h"
#include "base/time.h"
#include "bpfsamp/code_address.h"

namespace bpfsamp::host {
namespace {

constexpr size_t kSpareFiles = 128;  // Unused ones that stay open for the next exec.
// An open file keeps the filesystem of a container that is gone.
constexpr uint64_t kMaxIdleNs = 120'000'000'000;

uint64_t to_ns(const timespec& time) {
  return (static_cast<uint64_t>(time.tv_sec) * 1'000'000'000) + time.tv_nsec;
}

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

// Inode numbers come back at once, and a file can be rewritten in place.
bool changed_since(const Fd& fd, uint64_t time_ns) {
  const uint64_t changed = to_ns(status_of(fd).st_ctim);
  const uint64_t age = monotonic_ns() - time_ns;
  const uint64_t now = unix_ns();
  return changed > now - age && changed <= now;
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

Fd open_path(const Fd& root, const Mapping& mapping) {
  auto fd = open_regular_in_root(root.get(), mapping.name);
  if (!fd || !has_same_inode(*fd, mapping) || changed_since(*fd, mapping.time_ns)) return {};
  return std::move(*fd);
}

bool is_elf(const Fd& fd) {
  std::array<char, SELFMAG> magic{};
  return pread(fd.get(), magic.data(), SELFMAG, 0) == SELFMAG &&
         memcmp(magic.data(), ELFMAG, SELFMAG) == 0;
}

bool names_plain_memory(std::string_view name) {
  return !name.starts_with('/') || name == "/dev/zero" || name == "/anon_hugepage" ||
         name.starts_with("/SYSV");
}

// The last number on a line of /proc/PID/status, or the first.
uint64_t status_number(std::string_view status, std::string_view label, bool last) {
  for (const std::string_view line : split(status, '\n')) {
    const auto fields = split(line, '\t');
    if (fields.size() > 1 && fields[0] == label) {
      return parse_number(last ? fields.back() : fields[1]).value_or(0);
    }
  }
  return 0;
}

}  // namespace

FileTable::FileTable() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  max_open_files_ = std::min<rlim_t>(limit.rlim_cur / 2, 1U << 16);
}

FileTable::File FileTable::open(const Mapping& mapping, const Mapper& mapper) {
  if (mapping.name == "[vdso]") return vdso(mapping);
  if (names_plain_memory(mapping.name)) return nullptr;
  // An inode that we hold open cannot have been reused.
  if (File file = held({mapping.device, mapping.inode})) return file;

  const pid_t thread = live_thread(mapper.pid);
  std::shared_ptr<const Fd> root = root_of(thread);
  Fd fd = open_range(thread, mapping, mapping);
  for (const pid_t guide : {thread, mapper.parent, getpid()}) {
    if (fd.valid()) break;
    const auto candidate = root_of(guide);
    if (candidate) fd = open_path(*candidate, mapping);
    if (fd.valid() && !root) root = candidate;
  }
  if (!fd.valid()) fd = open_any_range(thread, mapping);
  if (!fd.valid()) return unreachable(mapping);

  const struct stat status = status_of(fd);
  const Inode inode{status.st_dev, status.st_ino};
  if (File file = held(inode)) return file;
  // JITs that must not write to their code map it twice from a nameless file.
  if (status.st_nlink == 0 && !is_elf(fd)) return nullptr;
  if (open_files_ >= max_open_files_) drop_unused();
  if (open_files_ >= max_open_files_) return unreachable(mapping);
  File file = add({.path = mapping.name, .fd = std::move(fd), .root = root}, inode);
  by_inode_[inode] = file->id;
  return file;
}

FileTable::File FileTable::add_anonymous(const Mapper& mapper, uint64_t base) {
  const pid_t thread = live_thread(mapper.pid);
  const std::string status = read_file(fmt::format("/proc/{}/status", thread)).value_or("");
  // Of a process that is gone, the likeliest is that it shared its parent's root and user.
  const std::string family =
      thread != 0 ? status : read_file(fmt::format("/proc/{}/status", mapper.parent)).value_or("");
  const auto inner_pid = static_cast<pid_t>(status_number(status, "NStgid:", true));
  return add({.kind = binary::CodeFile::Kind::kAnonymous,
              .path = "[jit]",
              .root = root_of(thread != 0 ? thread : mapper.parent),
              .base = base,
              .inner_pid = inner_pid != 0 ? inner_pid : mapper.pid,
              .owner = static_cast<uid_t>(status_number(family, "Uid:", false))});
}

FileTable::File FileTable::held(const Inode& inode) {
  const auto found = by_inode_.find(inode);
  if (found == by_inode_.end()) return nullptr;
  Entry& entry = entries_.at(found->second);
  if (binary::FileStamp::of(entry.file->fd.get()) != entry.file->stamp) {
    by_inode_.erase(found);
    return nullptr;
  }
  entry.mapped_ns = monotonic_ns();
  return entry.file;
}

FileTable::File FileTable::add(binary::CodeFile file, const Inode& inode) {
  // IDs come round again after 67 million files, long after their first holders were retired.
  do {
    last_id_ = (last_id_ % ((1U << CODE_FILE_BITS) - 1)) + 1;
  } while (entries_.contains(last_id_));
  file.id = last_id_;
  open_files_ += file.fd.valid() ? 1 : 0;
  File shared = std::make_shared<const binary::CodeFile>(std::move(file));
  entries_[last_id_] = {shared, inode, monotonic_ns()};
  return shared;
}

FileTable::Entries::iterator FileTable::erase(Entries::iterator entry) {
  const auto indexed = by_inode_.find(entry->second.inode);
  if (indexed != by_inode_.end() && indexed->second == entry->first) by_inode_.erase(indexed);
  open_files_ -= entry->second.file->fd.valid() ? 1 : 0;
  return entries_.erase(entry);
}

FileTable::File FileTable::vdso(const Mapping& mapping) {
  // A 32-bit process has another one.
  if (mapping.end <= uint64_t{1} << 32) return unreachable(mapping);
  if (vdso_) return vdso_;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return unreachable(mapping);
  const size_t size = header->e_shoff + (size_t{header->e_shnum} * header->e_shentsize);
  Fd copy(memfd_create("vdso", MFD_CLOEXEC));
  if (!write_all(copy.get(), {reinterpret_cast<const char*>(header), size}, "the vDSO")) {
    return unreachable(mapping);
  }
  vdso_ = add({.path = mapping.name, .fd = std::move(copy), .root = root_of(getpid())});
  return vdso_;
}

FileTable::File FileTable::unreachable(const Mapping& mapping) {
  auto& known = unreachable_[fmt::format("{} {} {}", mapping.device, mapping.inode, mapping.name)];
  File file = known.lock();
  if (!file) known = file = add({.path = mapping.name});
  return file;
}

std::shared_ptr<const Fd> FileTable::root_of(pid_t thread) {
  Fd root(::open(fmt::format("/proc/{}/root", thread).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct statx status{};
  if (!root.valid() ||
      statx(root.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status) != 0) {
    return nullptr;
  }
  auto& known = roots_[{status.stx_mnt_id, status.stx_ino}];
  std::shared_ptr<const Fd> shared = known.lock();
  if (!shared) known = shared = std::make_shared<const Fd>(std::move(root));
  return shared;
}

FileTable::File FileTable::find(uint32_t id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : found->second.file;
}

void FileTable::mark_used(uint32_t id) {
  const auto found = entries_.find(id);
  if (found != entries_.end()) found->second.used = true;
}

void FileTable::drop_unused() {
  const auto is_idle = [](const Entries::value_type& entry) {
    return !entry.second.used && entry.second.file.use_count() == 1;
  };
  // The oldest go first. A deleted file is of no use to a later exec, and fills a disk.
  auto idle = static_cast<size_t>(std::ranges::count_if(entries_, is_idle));
  const size_t spare = std::min(kSpareFiles, max_open_files_ / 4);
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (is_idle(*entry) && (idle > spare || status_of(entry->second.file->fd).st_nlink == 0)) {
      --idle;
      entry = erase(entry);
    } else {
      ++entry;
    }
  }
  const auto expired = [](const auto& known) { return known.second.expired(); };
  std::erase_if(roots_, expired);
  std::erase_if(unreachable_, expired);
}

std::vector<uint32_t> FileTable::retire(uint64_t time_ns, size_t keep) {
  const uint64_t now = monotonic_ns();
  std::vector<std::pair<uint64_t, uint32_t>> idle;
  for (auto& [id, entry] : entries_) {
    if (entry.file.use_count() > 1) {
      entry.mapped_ns = now;
    } else if (entry.mapped_ns < time_ns) {
      idle.emplace_back(entry.mapped_ns, id);
    }
  }
  std::ranges::sort(idle);
  for (; keep > 0 && !idle.empty() && idle.back().first + kMaxIdleNs > time_ns; --keep) {
    idle.pop_back();
  }
  std::vector<uint32_t> retired;
  for (const auto& [mapped_ns, id] : idle) {
    erase(entries_.find(id));
    retired.push_back(id);
  }
  return retired;
}

}  // namespace bpfsamp::host
