#include "deploy/rollout/node.h"

#include <cstdlib>
#include <stdexcept>
#include <thread>

#include <fmt/core.h>

#include "base/text.h"
#include "guest/harness/guest.h"

namespace bpfsamp::test {
namespace {

std::string variable(const char* name) {
  const char* value = getenv(name);
  if (value == nullptr) throw std::runtime_error("run this through tools/test --deploy");
  return value;
}

Outcome run_patiently(const std::string& script) {
  return Child({"bash", "-eo", "pipefail", "-c", script}).wait(kNodePatience);
}

std::string through_ssh(const std::string& script) {
  return ssh() + " guest " + shell_word("set -e\n" + script);
}

}  // namespace

std::string here(const std::string& script) {
  const Outcome outcome = run_patiently(script);
  if (outcome.status != 0) {
    throw std::runtime_error(
        fmt::format("{}\nexited with {}:\n{}{}", script, outcome.status, outcome.out, outcome.err));
  }
  return std::string(trim(outcome.out));
}

std::string on_node(const std::string& script) { return here(through_ssh(script)); }

std::string pipe_to_node(const std::string& script, const std::string& input) {
  return here(input + " | " + through_ssh(script));
}

bool succeeds_on_node(const std::string& script) {
  return run_patiently(through_ssh(script)).status == 0;
}

std::string ssh() { return "ssh -F " + variable("BPFSAMP_GUEST_SSH"); }

bool in_time(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + kNodePatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::seconds(2));
  }
  return true;
}

std::string cached(const std::string& relative) {
  return variable("BPFSAMP_DEPLOY") + '/' + relative;
}

std::string packages() {
  static const TempDir kFolder;
  [[maybe_unused]] static const std::string kLog = here(fmt::format(
      "cpack --config {} -B {} -G 'DEB;TGZ'", build_path("CPackConfig.cmake"), kFolder.path()));
  return kFolder.path();
}

std::string in_release(const std::string& suite, const std::string& script) {
  return fmt::format("{} {} {} {}", source_path("tests/deploy/rollout/in_release"), suite,
                     packages(), shell_word(script));
}

std::string known_work_image(const std::string& name) {
  return fmt::format("tar -C {} -c known_stripped | {} {} /known_stripped", known_work_folder(),
                     source_path("tests/deploy/rollout/make_image"), name);
}

void copy_known_work() {
  pipe_to_node(
      "mkdir -p /opt/known_work; tar -C /opt/known_work -x; /opt/known_work/run.sh install",
      "tar -c -C " + known_work_folder() + " .");
}

}  // namespace bpfsamp::test
