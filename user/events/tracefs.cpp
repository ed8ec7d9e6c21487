#include "events/tracefs.h"

#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/file_access.h"
#include "base/files.h"
#include "base/text.h"
#include "events/tracepoint_format.h"

namespace bpfsamp::events {
namespace {

Result<Fd> mount_detached() {
  const auto refused = [] {
    Error error = system_failure("cannot read the tracepoints in tracefs").value();
    error.fix = "run as root, or make /sys/kernel/tracing a readable mount of tracefs";
    return Unexpected(error);
  };
  const Fd context(static_cast<int>(syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC)));
  if (!context.valid() || syscall(SYS_fsconfig, context.get(), FSCONFIG_CMD_CREATE, 0, 0, 0) != 0) {
    return refused();
  }
  Fd mount(
      static_cast<int>(syscall(SYS_fsmount, context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY)));
  if (!mount.valid()) return refused();
  return mount;
}

std::vector<std::string> matching_entries(const std::string& folder, const std::string& glob) {
  std::vector<std::string> names = list_directory(folder);
  std::erase_if(names, [&](const std::string& name) {
    return name == "enable" || name == "filter" || !glob_matches(glob, lower_case(name));
  });
  return names;
}

}  // namespace

Result<Tracefs> Tracefs::open(const std::string& sysfs) {
  Tracefs tracefs;
  tracefs.events_ = sysfs + "/kernel/tracing/events";
  if (can_access(tracefs.events_, R_OK | X_OK)) return tracefs;
  if (sysfs != "/sys") return system_failure("cannot read the tracepoints in " + tracefs.events_);
  tracefs.mount_ = TRY(mount_detached());
  tracefs.events_ = fmt::format("/proc/self/fd/{}/events", tracefs.mount_.get());
  return tracefs;
}

bool Tracefs::has_system(const std::string& glob) const {
  return !matching_entries(events_, glob).empty();
}

std::vector<std::string> Tracefs::find(const std::string& system, const std::string& name) const {
  std::vector<std::string> found;
  for (const std::string& folder : matching_entries(events_, system)) {
    if (folder == "ftrace") continue;  // The tracer's own record formats.
    for (const std::string& event : matching_entries(fmt::format("{}/{}", events_, folder), name)) {
      found.push_back(fmt::format("{}:{}", folder, event));
    }
  }
  return found;
}

Result<uint64_t> Tracefs::id(std::string tracepoint) const {
  std::ranges::replace(tracepoint, ':', '/');
  const std::string path = fmt::format("{}/{}/id", events_, tracepoint);
  if (const auto id = parse_number(TRY(read_value(path)))) return *id;
  return failure(path + " does not hold a number");
}

std::vector<Field> Tracefs::fields(std::string tracepoint) const {
  std::ranges::replace(tracepoint, ':', '/');
  return parse_tracepoint_format(
      read_file(fmt::format("{}/{}/format", events_, tracepoint)).value_or(""));
}

}  // namespace bpfsamp::events
