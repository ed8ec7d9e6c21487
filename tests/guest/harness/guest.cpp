#include "guest/harness/guest.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include <absl/strings/str_replace.h>

#include "support/paths.h"

namespace bpfsamp::test {
namespace {

constexpr std::chrono::seconds kGuestPatience{300};
constexpr std::string_view kNoGuest = "no guest: ";

}  // namespace

Guest::Guest(const GuestOptions& options) {
  Arguments arguments = {source_path("tools/guest"), "--serve", "--kernel", options.kernel};
  if (!options.pmu.empty()) arguments.insert(arguments.end(), {"--pmu", options.pmu});
  for (const std::string& file : options.files) arguments.insert(arguments.end(), {"--add", file});
  arguments.insert(arguments.end(), options.more.begin(), options.more.end());
  std::string command = "BPFSAMP_BUILD_DIR=" + shell_word(build_path("")) + " exec";
  for (const std::string& argument : arguments) command += ' ' + shell_word(argument);

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0 || (pid_ = fork()) < 0) {
    throw std::system_error(errno, std::generic_category());
  }
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(ends[1], fd);
    execlp("bash", "bash", "-c", command.c_str(), nullptr);
    _exit(127);
  }
  console_ = Fd(ends[0]);
  close(ends[1]);

  deadline_ = std::chrono::steady_clock::now() + kGuestPatience;
  if (receive() && received_.starts_with(kNoGuest)) {
    unavailable_ = kNoGuest.data() + line_after(std::string(kNoGuest));
  } else {
    line_after("@@ready");
  }
}

Guest::~Guest() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

Outcome Guest::shell(const std::string& script) {
  deadline_ = std::chrono::steady_clock::now() + kGuestPatience;
  const std::string job = std::to_string(script.size()) + '\n' + script;
  if (send(console_.get(), job.data(), job.size(), MSG_NOSIGNAL) < 0) {
    throw std::runtime_error("the guest is gone:\n" + received_);
  }
  Outcome outcome;
  size_t out_size = 0;
  size_t err_size = 0;
  std::istringstream(line_after("@@done")) >> outcome.status >> out_size >> err_size;
  outcome.out = take(out_size);
  outcome.err = take(err_size);
  return outcome;
}

Outcome Guest::run(const Arguments& arguments) {
  std::string script;
  for (const std::string& argument : arguments) script += shell_word(argument) + ' ';
  return shell(script);
}

void Guest::write(const std::string& path, const std::string& lines) {
  const Outcome outcome = shell("printf %s " + shell_word(lines) + " >" + shell_word(path));
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
}

bool Guest::receive() {
  const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(
      deadline_ - std::chrono::steady_clock::now());
  pollfd console = {.fd = console_.get(), .events = POLLIN};
  if (left.count() <= 0 || poll(&console, 1, static_cast<int>(left.count())) <= 0) return false;
  std::array<char, 4096> buffer;
  const ssize_t size = read(console_.get(), buffer.data(), buffer.size());
  if (size > 0) received_.append(buffer.data(), size);
  return size > 0;
}

std::string Guest::take(size_t size) {
  while (received_.size() < size) {
    if (!receive()) throw std::runtime_error("the guest stopped in mid-answer:\n" + received_);
  }
  std::string taken = received_.substr(0, size);
  received_.erase(0, size);
  return taken;
}

std::string Guest::line_after(const std::string& marker) {
  while (true) {
    const size_t start = received_.find(marker);
    const size_t end = received_.find('\n', start);
    if (end != std::string::npos) {
      const size_t rest = start + marker.size();
      return take(end + 1).substr(rest, end - rest);
    }
    if (!receive()) throw std::runtime_error("the guest stopped or hung:\n" + received_);
  }
}

std::string shell_word(const std::string& text) {
  return '\'' + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + '\'';
}

}  // namespace bpfsamp::test
