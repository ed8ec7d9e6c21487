#include "cli/habits.h"

#include <algorithm>

#include "base/text.h"

namespace bpfsamp::cli {
namespace {

struct Habit {
  std::string_view commands;  // Both are lists with spaces.
  std::string_view options;
  std::string_view counterpart;
};

constexpr std::string_view kSampling = "run top serve";
constexpr std::string_view kScoped = "run top serve stat";

constexpr Habit kHabits[] = {
    {"record", "", "use bpfsamp run -o FILE.json, and later bpfsamp report FILE.json"},
    {"diff", "", "use bpfsamp report NEW --base OLD"},
    {"annotate", "", "use bpfsamp report FILE --annotate FUNCTION"},
    {"script", "",
     "samples are added up in the kernel; for their stacks use bpfsamp report FILE --format "
     "folded"},
    {"trace", "", "use bpfsamp run -e syscalls"},
    {"sched", "", "use bpfsamp run -e off-cpu"},
    {"mem c2c", "", "use bpfsamp run -e mem-loads; see docs/memory.md"},
    {"probe", "", "no probe needs adding first: use bpfsamp run -e uprobe:FILE:FUNCTION"},
    {kSampling, "--call-graph",
     "stacks are on by default, and need neither frame pointers nor a mode; beside --by, add -g"},
    {kSampling, "--wall", "use -e wall"},
    {kSampling, "--off-cpu --offcpu", "use -e off-cpu"},
    {kSampling, "-t --tid", "use -p PID --filter 'tid == TID'"},
    {kSampling, "-u --uid",
     "use --filter 'uid == N', with N from id -u NAME; --user says who runs the command"},
    {kSampling, "--freq", "use -F HZ"},
    {kSampling, "--count", "use -c N"},
    {"stat", "-t --tid", "use -p PID --by tid"},
    {kScoped, "-s --sort", "use --by, as in --by comm,dso,sym"},
    {kScoped, "-G", "use --cgroup PATH"},
    {"report", "-s --sort",
     "use --by, as in --by comm,dso,sym; or --flat for self and total weights"},
    {"report", "-g --call-graph -G", "use --tree, or --callers FUNCTION"},
    {"report", "-i --input", "name the file without an option"},
    {"report", "-t --tid", "use --filter 'tid == TID'"},
    {"report", "-p --pid", "use --filter 'pid == PID'"},
    {"report", "-u --uid", "use --filter 'uid == N', on a result that has that key"},
    {"report", "--comms --dsos --symbols", "use --filter, as in --filter 'sym == \"main\"'"},
    {"report", "--children --no-children", "use --flat, which has both self and total weights"},
    {"report", "--stdio", "leave it out: the table is the default"},
    {"report", "--tui", "use --browse"},
    {"report", "--diff --diff_base", "use --base FILE"},
};

}  // namespace

std::string counterpart_of(std::string_view command, std::string_view option) {
  const auto lists = [](std::string_view list, std::string_view word) {
    return list == word || std::ranges::count(split(list, ' '), word) > 0;
  };
  // Without a value that is attached, as in --sort=sym and -t812.
  option = option.substr(0, option.starts_with("--") ? option.find('=') : 2);
  for (const Habit& habit : kHabits) {
    if (lists(habit.commands, command) && lists(habit.options, option))
      return std::string(habit.counterpart);
  }
  return {};
}

}  // namespace bpfsamp::cli
