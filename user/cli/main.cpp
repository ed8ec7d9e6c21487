#include <unistd.h>

#include <csignal>
#include <exception>
#include <new>
#include <system_error>

#include "base/log.h"
#include "cli/command_line.h"
#include "cli/commands.h"

namespace bpfsamp::cli {
namespace {

// Of the exception that is being handled.
Unexpected explain_exception() try { throw; } catch (const std::bad_alloc&) {
  return system_failure("cannot go on", ENOMEM);
} catch (const std::system_error& error) {
  // As when no thread can be started.
  const bool exhausted = error.code() == std::errc::resource_unavailable_try_again;
  return failure(error.what(), exhausted ? "raise the limits on memory and on tasks" : "");
} catch (const std::exception& exception) {
  return failure(exception.what());
}

// For the other threads.
[[noreturn]] void end_at_exception() {
  if (!std::current_exception()) std::abort();
  log::error(explain_exception().value());
  _exit(1);
}

Result<int> dispatch(std::vector<std::string> arguments) try {
  const std::vector<Command> commands = all_commands();
  const Command* command = TRY(parse_command_line(commands, std::move(arguments)));
  return command != nullptr ? command->run() : 0;
} catch (const std::exception&) {
  return explain_exception();
}

}  // namespace
}  // namespace bpfsamp::cli

int main(int argc, char** argv) {
  // Failed writes are reported as errors. Unlike SIG_IGN, a handler ends at a command's exec.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, [](int) {});
  std::set_terminate(bpfsamp::cli::end_at_exception);

  const bpfsamp::Result<int> status = bpfsamp::cli::dispatch({argv + 1, argv + argc});
  if (status) return *status;
  bpfsamp::log::error(status.error());
  return static_cast<int>(status.error().kind);
}
