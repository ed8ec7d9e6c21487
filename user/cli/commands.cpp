#include "cli/commands.h"

namespace bpfsamp::cli {

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  return commands;
}

}  // namespace bpfsamp::cli
