#include "cli/doctor_command.h"

#include <algorithm>
#include <array>
#include <memory>

#include <fmt/core.h>

#include "base/text.h"
#include "cli/event_commands.h"
#include "doctor/settings.h"
#include "doctor/surroundings.h"
#include "doctor/trials.h"

namespace bpfsamp::cli {
namespace {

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

Result<int> run_doctor(const std::string& host_root) {
  TRY(print_findings(doctor::check_settings()));
  TRY(print_findings(doctor::check_surroundings(host_root)));
  const doctor::Findings trials = doctor::try_sampling();
  TRY(print_findings(trials));
  return trials.front().state == doctor::Finding::State::kOk ? 0 : 1;
}

}  // namespace

Command doctor_command() {
  auto host_root = std::make_shared<std::string>();
  return {.name = "doctor",
          .summary = "Show what this machine can sample, and the fix for what it cannot",
          .options = {{"--host-root", "DIR", "Where the host's root is mounted, in a container", "",
                       host_root.get()}},
          .examples = {"sudo bpfsamp doctor"},
          .run = [host_root] { return run_doctor(*host_root); }};
}

}  // namespace bpfsamp::cli
