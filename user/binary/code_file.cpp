#include "binary/code_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/confined_open.h"
#include "binary/debug_file.h"
#include "binary/debuginfod.h"
#include "binary/elf_file.h"

namespace bpfsamp::binary {
namespace {

// The path comes from a process that parses untrusted files, so it must not lead to a secret.
Result<Fd> open_elf_in_root(int root, const std::string& path) {
  Fd fd = TRY(open_regular_in_root(root, path));
  Elf32_Ehdr header{};
  if (pread(fd.get(), &header, sizeof header, 0) != sizeof header ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type == ET_CORE) {
    return failure(path + " is not a debug file");
  }
  return fd;
}

// Fails unless the file belongs to the process's user or to root: anyone can write to /tmp.
Result<Fd> open_perf_map(const CodeFile& file) {
  const std::string name = fmt::format("perf-{}.map", file.inner_pid);
  if (!file.held.valid()) return system_failure("cannot open " + name, ENOENT);
  Fd map = TRY(open_regular_in_root(file.held.get(), name));
  struct stat status{};
  if (fstat(map.get(), &status) != 0 || (status.st_uid != file.owner && status.st_uid != 0)) {
    return failure(fmt::format("/tmp/{} belongs to user {}, but the process to user {}", name,
                               status.st_uid, file.owner));
  }
  return map;
}

}  // namespace

ElfSummary ElfSummary::of(int fd, const std::function<uint32_t(const ElfFile&)>& runtime_of) {
  const Result<ElfFile> elf = ElfFile::open(fd);
  if (!elf) return {FileRange(fd, 0, SELFMAG).bytes(0, SELFMAG) == ELFMAG};
  ElfSummary summary{true, elf->build_id(), debug_link_name(*elf)};
  if (summary.build_id.empty()) {
    // Those have the headers and the symbols.
    constexpr uint64_t kEndBytes = 256 << 10;
    const FileRange all = elf->content();
    summary.checksum = std::hash<std::string>()(
        all.bytes(0, kEndBytes) +
        all.bytes(all.size() - std::min(all.size(), kEndBytes), kEndBytes));
  }
  summary.has_lines = elf->section(".debug_line") != nullptr;
  if (runtime_of) summary.runtime = runtime_of(*elf);
  const uint64_t lowest = elf->layout().lowest_address();
  for (const GElf_Phdr& segment : elf->segments()) {
    if (segment.p_type != PT_LOAD) continue;
    summary.image_size = std::max(summary.image_size, segment.p_vaddr + segment.p_memsz - lowest);
    ((segment.p_flags & PF_X) != 0 ? summary.code : summary.data)
        .push_back({segment.p_offset, segment.p_filesz, segment.p_vaddr - lowest});
  }
  return summary;
}

std::vector<std::string> CodeFile::linked_paths() const {
  const std::string& name = summary.debug_link;
  if (name.empty()) return {};
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  std::vector<std::string> paths{folder + name, folder + ".debug/" + name,
                                 kDebugFolder + folder + name};
  std::erase(paths, path);
  return paths;
}

Fd CodeFile::find_held() const {
  if (!root) return {};
  if (kind == Kind::kAnonymous) return find_in_root(root->get(), "/tmp").value_or(Fd());
  for (const std::string& linked : linked_paths()) {
    if (Result<Fd> found = open(Companion::kInRoot, linked)) return std::move(*found);
  }
  return {};
}

Result<Fd> CodeFile::open(Companion companion, const std::string& name) const {
  if (ask_parent) return ask_parent(companion, name);
  switch (companion) {
    case Companion::kInRoot:
      return open_elf_in_root(root ? root->get() : -1, name);
    case Companion::kOnHost:
      if (Result<Fd> own = open_elf_in_root(Fd(::open("/", O_PATH | O_CLOEXEC)).get(), name))
        return own;
      // In a container that shares the host's processes, this is the host's root.
      return open_elf_in_root(Fd(::open("/proc/1/root", O_PATH | O_CLOEXEC)).get(), name);
    case Companion::kLinked:
      return Fd(fcntl(kind == Kind::kElf ? held.get() : -1, F_DUPFD_CLOEXEC, 0));
    case Companion::kPerfMap:
      return open_perf_map(*this);
    case Companion::kJitDump:
      return Fd(jit_dump ? fcntl(jit_dump->fd.get(), F_DUPFD_CLOEXEC, 0) : -1);
    case Companion::kDownload:
      return download_debug_file(name);
  }
  return failure("there is no such kind of file");
}

}  // namespace bpfsamp::binary
