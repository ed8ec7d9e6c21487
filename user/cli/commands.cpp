#include "cli/commands.h"

#include "cli/complete_command.h"
#include "cli/doctor_command.h"
#include "cli/list_command.h"
#include "cli/manual_command.h"
#include "cli/report_command.h"
#include "cli/resolve_command.h"
#include "cli/run_command.h"
#include "cli/serve_command.h"
#include "cli/stat_command.h"
#include "cli/top_command.h"

namespace bpfsamp::cli {

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  commands.push_back(run_command());
  commands.push_back(top_command());
  commands.push_back(stat_command());
  commands.push_back(serve_command());
  commands.push_back(report_command());
  commands.push_back(list_command());
  commands.push_back(resolve_command());
  commands.push_back(doctor_command());
  commands.push_back(complete_command());
  commands.push_back(manual_command());
  return commands;
}

}  // namespace bpfsamp::cli
