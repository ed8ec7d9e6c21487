#include <csignal>
#include <new>
#include <system_error>

#include "base/log.h"
#include "cli/command_line.h"
#include "cli/commands.h"

namespace bpfsamp::cli {
namespace {

Result<int> dispatch(std::vector<std::string> arguments) try {
  const std::vector<Command> commands = all_commands();
  const Command* command = TRY(parse_command_line(commands, std::move(arguments)));
  return command != nullptr ? command->run() : 0;
} catch (const std::bad_alloc&) {
  return system_failure("cannot go on", ENOMEM);
} catch (const std::system_error& error) {
  // As when no thread can be started.
  const bool exhausted = error.code() == std::errc::resource_unavailable_try_again;
  return failure(error.what(), exhausted ? "raise the limits on memory and on tasks" : "");
} catch (const std::exception& exception) {
  return failure(exception.what());
}

}  // namespace
}  // namespace bpfsamp::cli

int main(int argc, char** argv) {
  // Failed writes are reported as errors. Unlike SIG_IGN, a handler ends at a command's exec.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, [](int) {});

  const bpfsamp::Result<int> status = bpfsamp::cli::dispatch({argv + 1, argv + argc});
  if (status) return *status;
  bpfsamp::log::error(status.error());
  return static_cast<int>(status.error().kind);
}
