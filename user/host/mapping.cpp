#include "host/mapping.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <climits>
#include <csignal>
#include <cstdio>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "base/time.h"

namespace bpfsamp::host {
namespace {

// /proc spells paths from our root, and perf records from the process's own.
std::string changed_root(pid_t thread) {
  std::array<char, PATH_MAX> path;
  const ssize_t size =
      readlink(fmt::format("/proc/{}/root", thread).c_str(), path.data(), path.size());
  return size > 1 ? std::string(path.data(), size) + '/' : std::string();
}

}  // namespace

std::string plain_mapping_name(std::string_view name) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (name.ends_with(kDeleted)) name.remove_suffix(kDeleted.size());
  return std::string(name == "//anon" || name.starts_with("[anon") ? "" : name);
}

std::vector<Mapping> read_mappings(pid_t thread) {
  std::vector<Mapping> mappings;
  const auto text = read_file(fmt::format("/proc/{}/maps", thread), 256 * kMiB);
  if (!text) return mappings;
  const uint64_t now = monotonic_ns();
  const std::string root = changed_root(thread);
  std::string line;
  for (const std::string_view view : split(*text, '\n')) {
    line = view;
    Mapping mapping{.time_ns = now};
    std::array<char, 5> access{};
    unsigned major_id = 0;
    unsigned minor_id = 0;
    int name_at = 0;
    if (sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
               &mapping.start, &mapping.end, access.data(), &mapping.offset, &major_id, &minor_id,
               &mapping.inode, &name_at) < 7) {
      continue;
    }
    mapping.device = makedev(major_id, minor_id);
    mapping.executable = access[2] == 'x';
    mapping.name = plain_mapping_name(view.substr(name_at));
    if (!root.empty() && mapping.name.starts_with(root)) mapping.name.erase(0, root.size() - 1);
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

bool is_anonymous(const Mapping& mapping) {
  const std::string_view name = mapping.name;
  return !name.starts_with('/') || name == "/dev/zero" || name == "/anon_hugepage" ||
         name.starts_with("/SYSV");
}

std::string read_memory(pid_t thread, uint64_t address, size_t size) {
  std::string bytes(size, '\0');
  const iovec ours{bytes.data(), size};
  const iovec theirs{reinterpret_cast<void*>(address), size};  // NOLINT(*-int-to-ptr)
  bytes.resize(std::max<ssize_t>(process_vm_readv(thread, &ours, 1, &theirs, 1, 0), 0));
  return bytes;
}

}  // namespace bpfsamp::host
