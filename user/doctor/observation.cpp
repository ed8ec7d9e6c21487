#include "doctor/observation.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"
#include "doctor/workloads.h"
#include "formats/saved_result.h"

namespace bpfsamp::doctor {
namespace {

constexpr char kSelf[] = "/proc/self/exe";

struct Printed {
  std::string out;
  std::string err;
};

Result<std::string> read_from_start(const Fd& file) {
  lseek(file.get(), 0, SEEK_SET);
  return read_all(file.get(), "the output of bpfsamp run", 64 * kMiB);
}

Result<Printed> run_self(std::vector<std::string> arguments) {
  const Fd out(memfd_create("out", MFD_CLOEXEC));
  const Fd err(memfd_create("err", MFD_CLOEXEC));
  if (!out.valid() || !err.valid()) return system_failure("cannot make a file in memory");
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.get(), STDERR_FILENO);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, kSelf, &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return system_failure("cannot start bpfsamp run", error);
  int status = 0;
  if (waitpid(pid, &status, 0) < 0) return system_failure("cannot wait for bpfsamp run");

  Printed printed = {TRY(read_from_start(out)), TRY(read_from_start(err))};
  if (status == 0) return printed;
  if (WIFSIGNALED(status)) return failure(fmt::format("ended by signal {}", WTERMSIG(status)));
  return failure(fmt::to_string(fmt::join(split(printed.err, '\n'), "; ")));
}

}  // namespace

uint64_t Seen::number(const std::string& key) const {
  return parse_number(keys.at(key)).value_or(0);
}

bool Observation::is_in(const std::string& function, const Seen& seen) const {
  return seen.number("ip") - facts.at(function) < kHotBytes;
}

Observation Observation::where(const SeenTest& test) const {
  Observation part = *this;
  std::erase_if(part.rows, std::not_fn(test));
  return part;
}

Observation Observation::in(const std::string& function) const {
  return where([&](const Seen& seen) { return is_in(function, seen); });
}

uint64_t Observation::samples() const {
  uint64_t sum = 0;
  for (const Seen& seen : rows) sum += seen.samples;
  return sum;
}

Result<Observation> observe(std::vector<std::string> options, const std::string& workload) {
  options.insert(options.begin(), {"bpfsamp", "run", "--format", "json"});
  options.insert(options.end(), {"--", kSelf, "doctor", "--workload", workload});
  const Printed printed = TRY(run_self(std::move(options)));
  const profile::Profile profile = TRY(formats::parse_saved_result(printed.out));
  const profile::EventProfile& event = profile.events.at(0);

  const auto throttles = event.samples.details.find("throttled");
  Observation observation = {
      .vector_source = event.vector_source,
      .throttled = throttles != event.samples.details.end() && throttles->second > 0};
  for (const profile::Row& row : event.rows) {
    Seen& seen = observation.rows.emplace_back(Seen{.samples = row.samples, .total = row.total});
    for (const size_t i : event.plain_keys())
      seen.keys[event.keys[i]] = profile.strings[row.key[i]];
  }
  // Beside JSON, a command's output goes to stderr.
  for (const std::string_view line : split(printed.err, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    const auto number = words.size() == 2 ? parse_number(words[1]) : std::nullopt;
    if (number) observation.facts.emplace(words[0], *number);
  }
  return observation;
}

}  // namespace bpfsamp::doctor
