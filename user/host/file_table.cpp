#include "host/file_table.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "base/files.h"
#include "base/process_usage.h"
#include "base/text.h"
#include "base/time.h"
#include "bpfsamp/code_address.h"

namespace bpfsamp::host {
namespace {

constexpr size_t kSpareFiles = 128;
// An open file keeps the filesystem of a container that is gone.
constexpr uint64_t kMaxIdleNs = 60'000'000'000;

// A runtime announces its jit-PID.dump by mapping it as code.
std::optional<uint64_t> jit_dump_pid(const Mapping& mapping) {
  std::string_view name = mapping.name;
  name.remove_prefix(name.rfind('/') + 1);
  if (!mapping.executable || !name.starts_with("jit-") || !name.ends_with(".dump"))
    return std::nullopt;
  name.remove_prefix(strlen("jit-"));
  return parse_digits(name.substr(0, name.find_first_of(".-")), 10);
}

size_t descriptors_of(const binary::CodeFile& file) {
  return (file.fd.valid() ? 1 : 0) + (file.held.valid() ? 1 : 0);
}

// Also true of what never was a file.
bool is_deleted(const Fd& fd) { return binary::cached_status(fd.get()).stx_nlink == 0; }

}  // namespace

FileTable::FileTable(TimedCalls& calls, Warnings& warnings, Reader reader)
    : calls_(calls), warnings_(warnings), reader_(std::move(reader)) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  max_open_files_ = std::min<rlim_t>(limit.rlim_cur / 2, 1U << 16);
}

FileTable::~FileTable() {
  vdso_.reset();
  narrow_vdso_.reset();
  calls_.destroy(std::move(entries_));
}

std::optional<FoundFile> FileTable::search(const Mapping& mapping, const Mapper& mapper,
                                           Writes writes) {
  if (open_files_ >= max_open_files_) drop_idle(0);
  if (open_files_ >= max_open_files_) return std::nullopt;
  std::optional<FoundFile> found =
      calls_.run({mapping.device, mapping.inode},
                 [mapping, mapper, writes] { return find_mapped_file(mapping, mapper, writes); });
  if (!found)
    warnings_.add(fmt::format("names and stacks are missing for {}: opening it does not return",
                              mapping.name));
  return found;
}

CodeOwner FileTable::owner_of(const Mapper& mapper) {
  return calls_.run(TimedCalls::alone(mapper.pid), [mapper] { return find_code_owner(mapper); })
      .value_or(CodeOwner{});
}

FileTable::File FileTable::open(const Mapping& mapping, const Mapper& mapper) {
  if (mapping.name == "[vdso]")
    return mapping.end <= UINT32_MAX ? narrow_vdso(mapping, mapper) : vdso(mapping);
  if (is_anonymous(mapping) || jit_dump_pid(mapping)) return nullptr;
  // An inode that we hold open cannot have been reused.
  if (File file = held({mapping.device, mapping.inode})) return file;

  std::optional<FoundFile> found = search(mapping, mapper, Writes::kSpoilIt);
  if (!found || !found->fd.valid()) return unreachable(mapping);

  const struct statx status = binary::cached_status(found->fd.get());
  const Inode inode{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
  File file = held(inode);
  if (!file) {
    auto summary = reader_.summarize(found->fd, mapping.name);
    // JITs that must not write to their code map it twice from a file, or keep it in one.
    if (!summary || summary->is_elf) {
      return add({.path = mapping.name,
                  .fd = std::move(found->fd),
                  .root = share(std::move(found->root)),
                  .summary = std::move(summary).value_or(binary::ElfSummary{})},
                 inode);
    }
  }
  calls_.destroy(std::move(found->fd));
  return file;
}

FileTable::File FileTable::open_jit_dump(const Mapping& mapping, const Mapper& mapper,
                                         const File& known) {
  const std::optional<uint64_t> pid = jit_dump_pid(mapping);
  if (!pid) return nullptr;
  // A forked child has its parent's mapped too.
  if (known && (jit_dump_pid({.executable = true, .name = known->path}) == pid ||
                std::cmp_not_equal(*pid, owner_of(mapper).inner_pid))) {
    return nullptr;
  }
  std::optional<FoundFile> found = search(mapping, mapper, Writes::kAreExpected);
  if (!found || !found->fd.valid()) return nullptr;
  return add({.path = mapping.name, .fd = std::move(found->fd)});
}

FileTable::File FileTable::add_anonymous(const Mapper& mapper, uint64_t base, const File& jit_dump,
                                         const File& inherited, uint64_t forked_ns) {
  CodeOwner owner = owner_of(mapper);
  // Of a family that is gone, and its mounts with it, the parent's folder may still be held.
  const bool takes_over = inherited && !owner.root.directory.valid();
  return add({.kind = binary::CodeFile::Kind::kAnonymous,
              .path = binary::kGeneratedCode,
              .root = share(std::move(owner.root)),
              .base = base,
              .inner_pid = owner.inner_pid,
              .owner = takes_over ? inherited->owner : owner.user,
              .inherited = inherited,
              .forked_ns = forked_ns,
              .jit_dump = jit_dump,
              .held = Fd(takes_over ? fcntl(inherited->held.get(), F_DUPFD_CLOEXEC, 0) : -1)});
}

FileTable::File FileTable::held(const Inode& inode) {
  const auto found = by_inode_.find(inode);
  if (found == by_inode_.end()) return nullptr;
  Entry& entry = entries_.at(found->second);
  const binary::FileStamp now = binary::FileStamp::of(entry.file->fd.get());
  // A new link or mode changes the stamp too.
  const auto has_content = [&] {
    const auto summary = now.size == entry.checked.size
                             ? reader_.summarize(entry.file->fd, entry.file->path)
                             : std::nullopt;
    return summary && summary->has_content_of(entry.file->summary);
  };
  if (now != entry.checked && !has_content()) {
    by_inode_.erase(found);
    return nullptr;
  }
  entry.checked = now;
  entry.held_ns = monotonic_ns();
  return entry.file;
}

FileTable::File FileTable::add(binary::CodeFile file, const Inode& inode) {
  // IDs come round again after 67 million files, long after their first holders were retired.
  do {
    last_id_ = (last_id_ % ((1U << CODE_FILE_BITS) - 1)) + 1;
  } while (entries_.contains(last_id_));
  file.id = last_id_;
  if (file.root &&
      (file.kind == binary::CodeFile::Kind::kAnonymous || !file.summary.debug_link.empty())) {
    const auto twin = std::make_shared<binary::CodeFile>(binary::CodeFile{
        .kind = file.kind, .path = file.path, .root = file.root, .summary = file.summary});
    file.held = calls_
                    .run(TimedCalls::alone(reinterpret_cast<uintptr_t>(file.root.get())),
                         [twin] { return twin->find_held(); })
                    .value_or(Fd());
  }
  open_files_ += descriptors_of(file);
  if (inode != Inode{}) by_inode_[inode] = file.id;
  const binary::FileStamp stamp = file.stamp;
  const std::lock_guard lock(mutex_);
  return (entries_[last_id_] = {std::make_shared<const binary::CodeFile>(std::move(file)), inode,
                                monotonic_ns(), false, stamp})
      .file;
}

void FileTable::erase(uint32_t id) {
  std::unique_lock lock(mutex_);
  Entry entry = std::move(entries_.extract(id).mapped());
  lock.unlock();
  const auto indexed = by_inode_.find(entry.inode);
  if (indexed != by_inode_.end() && indexed->second == id) by_inode_.erase(indexed);
  open_files_ -= descriptors_of(*entry.file);
  if (entry.used) reader_.forget(id);
  if (descriptors_of(*entry.file) != 0) calls_.destroy(std::move(entry.file));
}

FileTable::File FileTable::vdso(const Mapping& mapping) {
  if (vdso_) return vdso_;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return unreachable(mapping);
  const size_t size = header->e_shoff + (size_t{header->e_shnum} * header->e_shentsize);
  Fd copy(memfd_create("vdso", MFD_CLOEXEC));
  if (!write_all(copy.get(), {reinterpret_cast<const char*>(header), size}, "the vDSO")) {
    return unreachable(mapping);
  }
  binary::ElfSummary summary = binary::ElfSummary::of(copy.get());  // The kernel's own.
  vdso_ = add({.path = mapping.name,
               .fd = std::move(copy),
               .root = share(Root::of(getpid())),
               .summary = std::move(summary)});
  return vdso_;
}

// Only a 32-bit process has it, so the first one's copy serves all.
FileTable::File FileTable::narrow_vdso(const Mapping& mapping, const Mapper& mapper) {
  static constexpr uint64_t kMaxVdsoBytes = 64 << 10;
  if (narrow_vdso_) return narrow_vdso_;
  const auto read = [mapping, mapper] {
    return read_memory(live_thread(mapper.pid), mapping.start,
                       std::min(mapping.end - mapping.start, kMaxVdsoBytes));
  };
  Fd copy(memfd_create("vdso", MFD_CLOEXEC));
  if (!write_all(copy.get(), calls_.run(TimedCalls::alone(mapper.pid), read).value_or(""),
                 "the vDSO"))
    return unreachable(mapping);
  std::optional<binary::ElfSummary> summary = reader_.summarize(copy, mapping.name);
  if (!summary || summary->code.empty()) return unreachable(mapping);
  return narrow_vdso_ =
             add({.path = mapping.name, .fd = std::move(copy), .summary = std::move(*summary)});
}

FileTable::File FileTable::unreachable(const Mapping& mapping) {
  auto& known = unreachable_[fmt::format("{} {} {}", mapping.device, mapping.inode, mapping.name)];
  File file = known.lock();
  if (!file) known = file = add({.path = mapping.name});
  return file;
}

std::shared_ptr<const Fd> FileTable::share(Root root) {
  if (!root.directory.valid()) return nullptr;
  auto& known = roots_[root.place];
  std::shared_ptr<const Fd> shared = known.lock();
  if (!shared) known = shared = std::make_shared<const Fd>(std::move(root.directory));
  return shared;
}

FileTable::File FileTable::find(uint32_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : found->second.file;
}

void FileTable::mark_used(uint32_t id) {
  Entry& entry = entries_.at(id);
  entry.used = true;
  entry.held_ns = monotonic_ns();
}

void FileTable::drop_idle(uint64_t settled_ns) {
  const uint64_t now = monotonic_ns();
  std::vector<std::pair<uint64_t, uint32_t>> idle;
  for (auto& [id, entry] : entries_) {
    if (entry.file.use_count() > 1) {
      entry.held_ns = now;
    } else if (!entry.used || entry.held_ns < settled_ns) {
      idle.emplace_back(entry.held_ns, id);
    }
  }
  // The latest stay. A deleted file is of no use to a later exec, and fills a disk.
  std::ranges::sort(idle, std::greater());
  size_t spare = std::min(kSpareFiles, max_open_files_ / 4);
  for (const auto& [held_ns, id] : idle) {
    if (spare > 0 && held_ns + kMaxIdleNs > std::max(now, settled_ns) &&
        !is_deleted(entries_.at(id).file->fd)) {
      --spare;
    } else {
      erase(id);
    }
  }
  const auto expired = [](const auto& known) { return known.second.expired(); };
  std::erase_if(roots_, expired);
  std::erase_if(unreachable_, expired);
}

}  // namespace bpfsamp::host
