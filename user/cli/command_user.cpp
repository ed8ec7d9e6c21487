#include "cli/command_user.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/sampling_options.h"

namespace bpfsamp::cli {

Result<CommandUser> CommandUser::find(const std::string& user, const std::string& environment_of) {
  CommandUser found;
  if (!user.empty()) {
    const std::string name(trim(user));
    const passwd* entry = getpwnam(name.c_str());
    if (const auto id = parse_number(name); entry == nullptr && id && *id < UINT32_MAX)
      entry = getpwuid(*id);
    if (entry == nullptr)
      return mistake(fmt::format("there is no user '{}'", name), "getent passwd lists them");
    found.user_ = entry->pw_uid;
    found.group_ = entry->pw_gid;
    found.variables_ = {fmt::format("HOME={}", entry->pw_dir),
                        fmt::format("USER={}", entry->pw_name),
                        fmt::format("LOGNAME={}", entry->pw_name)};
    int count = NGROUPS_MAX;
    found.groups_.resize(count);
    getgrouplist(entry->pw_name, found.group_, found.groups_.data(), &count);
    found.groups_.resize(std::min(count, NGROUPS_MAX));
  }
  if (!environment_of.empty()) {
    const uint64_t pid = TRY(count_option("--env-from", environment_of, INT_MAX));
    const std::string all = TRY(read_file(fmt::format("/proc/{}/environ", pid)));
    found.variables_ = absl::StrSplit(all, '\0', absl::SkipEmpty());
    found.clears_environment_ = true;
  }
  return found;
}

bool CommandUser::become() const {
  if (clears_environment_) clearenv();
  for (const std::string& variable : variables_) putenv(const_cast<char*>(variable.c_str()));
  if (!user_ || (*user_ == getuid() && *user_ == geteuid())) return true;
  return setgroups(groups_.size(), groups_.data()) == 0 && setresgid(group_, group_, group_) == 0 &&
         setresuid(*user_, *user_, *user_) == 0;
}

}  // namespace bpfsamp::cli
