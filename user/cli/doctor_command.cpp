#include "cli/doctor_command.h"

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include <fmt/core.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/event_commands.h"
#include "doctor/settings.h"
#include "doctor/surroundings.h"
#include "doctor/trials.h"
#include "doctor/verify.h"
#include "doctor/workloads.h"

namespace bpfsamp::cli {
namespace {

struct DoctorOptions {
  std::string host_root;
  bool verify = false;
  std::string workload;
};

Status print_findings(const doctor::Findings& findings) {
  constexpr std::array kStates = {"ok", "limited", "FAILED"};
  std::string text;
  for (const doctor::Finding& finding : findings) {
    text += fmt::format("{:8} {:16} {}\n", kStates.at(static_cast<size_t>(finding.state)),
                        finding.topic, printable(finding.detail));
    if (!finding.fix.empty()) text += fmt::format("{:25} fix: {}\n", "", printable(finding.fix));
  }
  return print_listing(text);
}

Result<int> run_verification() {
  using State = doctor::Verdict::State;
  constexpr int kNothingChecked = 3;
  std::set<State> states;
  TRY(doctor::verify_hardware(
      [&states](const std::string& feature, const doctor::Verdict& verdict) {
        constexpr std::array kStates = {"pass", "skip", "FAIL"};
        states.insert(verdict.state);
        return print_listing(fmt::format("{}  {:28} {}\n",
                                         kStates.at(static_cast<size_t>(verdict.state)), feature,
                                         printable(verdict.detail)));
      }));
  if (states.contains(State::kFail)) return 1;
  if (states.contains(State::kPass)) return 0;
  log::warning("nothing was checked, as there is no PMU to sample with");
  return kNothingChecked;
}

Result<int> run_doctor(const DoctorOptions& options) {
  if (!options.workload.empty()) {
    TRY(print_listing(TRY(doctor::run_workload(options.workload))));
    return 0;
  }
  if (options.verify) return run_verification();
  TRY(print_findings(doctor::check_settings()));
  TRY(print_findings(doctor::check_surroundings(options.host_root)));
  const doctor::Findings trials = doctor::try_sampling();
  TRY(print_findings(trials));
  return trials.front().state == doctor::Finding::State::kOk ? 0 : 1;
}

}  // namespace

Command doctor_command() {
  auto options = std::make_shared<DoctorOptions>();
  return {.name = "doctor",
          .summary = "Show what this machine can sample, and the fix for what it cannot",
          .options = {{"--host-root", "DIR", "Where the host's root is mounted, in a container", "",
                       &options->host_root},
                      {"--verify", "", "Instead, check the PMU against workloads of known truth",
                       "", &options->verify},
                      {"--workload", "NAME@CPU", "Only run one of the workloads of --verify", "",
                       &options->workload}},
          .examples = {"sudo bpfsamp doctor", "sudo bpfsamp doctor --verify"},
          .run = [options] { return run_doctor(*options); }};
}

}  // namespace bpfsamp::cli
