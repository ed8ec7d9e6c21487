#include "cli/manual_command.h"

#include <unistd.h>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"

namespace bpfsamp::cli {
namespace {

constexpr std::string_view kManualHead = R"(.TH BPFSAMP 1 "" bpfsamp "User Commands"
.nh
.ad l
.SH NAME
bpfsamp \- sample any CPU or kernel event, and filter and add up the samples in the kernel
.SH SYNOPSIS
.B bpfsamp
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
Filters, keys and histograms share one expression language and are evaluated by an eBPF program,
so that only the answers reach userspace.
Sampling needs root.
Every sample in scope is accounted for: seen = filtered + counted + lost.
)";

constexpr std::string_view kManualTail = R"(.SH EXIT STATUS
That of the sampled command, if there is one.
Otherwise 0, or 1 after a failure, or 2 after a mistake in the call.
.SH FILES
.TP
.I /usr/share/doc/bpfsamp/
The reference for events, expressions, formats and serving.
.SH SEE ALSO
.BR perf (1),
.BR perf_event_open (2)
)";

// Safe at the start of a line, and right when copied from the rendered page.
std::string roff(std::string_view text) {
  return "\\&" + absl::StrReplaceAll(std::string(text), {{"\\", "\\e"},
                                                         {"-", "\\-"},
                                                         {"'", "\\(aq"},
                                                         {"\"", "\\(dq"},
                                                         {"~", "\\(ti"},
                                                         {"^", "\\(ha"},
                                                         {"\n", "\n\\&"}});
}

std::string manual_entry(const Option& option) {
  const std::string names =
      option.names.starts_with('-')
          ? fmt::format("\\fB{}\\fR ",
                        roff(fmt::to_string(fmt::join(split(option.names, ','), ", "))))
          : "";
  return fmt::format(".TP\n{}\\fI{}\\fR\n{}\n", names, roff(option.value_name), roff(option.help));
}

std::string manual_section(const Command& command) {
  std::string text = fmt::format(".SH bpfsamp {}\n{}\n", command.name, roff(command.summary));
  std::string group;
  for (const Option& option : command.options) {
    if (option.group != group) {
      group = option.group;
      text += fmt::format(".SS {}\n", roff(group.empty() ? "Options" : group));
    }
    text += manual_entry(option);
  }
  if (!command.examples.empty()) text += ".SS Examples\n";
  for (const std::string& example : command.examples) text += roff(example) + "\n.br\n";
  return text;
}

Result<int> print_manual() {
  std::string page(kManualHead);
  for (const Command& command : all_commands()) {
    if (!command.summary.empty()) page += manual_section(command);
  }
  page += kManualTail;
  TRY(write_all(STDOUT_FILENO, page, "the man page"));
  return 0;
}

}  // namespace

Command manual_command() { return {.name = "manual", .run = print_manual}; }

}  // namespace bpfsamp::cli
