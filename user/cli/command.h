#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/result.h"

// Commands describe themselves as data. Parsing, help, config files, the man page and the shell
// completions all read this one description.
namespace bpfsamp::cli {

struct Option {
  std::string names;       // "-e,--event"; a name without a dash takes the positional arguments.
  std::string value_name;  // "EVENT"; empty for a flag.
  std::string help;
  std::string group;  // The heading in the help.
  std::variant<bool*, std::string*, std::vector<std::string>*> target;
};

// `run` owns what the options point to.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::vector<std::string> examples;
  std::function<Result<int>()> run;        // Gives the exit status.
  bool options_end_at_positional = false;  // What follows belongs to another program.
};

}  // namespace bpfsamp::cli
