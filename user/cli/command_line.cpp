#include "cli/command_line.h"

#include <algorithm>

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include "base/text.h"
#include "base/version.h"
#include "cli/habits.h"

namespace bpfsamp::cli {
namespace {

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }

void bind(CLI::App& app, const Option& option) {
  CLI::Option* bound = nullptr;
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    bound = app.add_flag(option.names, **flag, option.help);
  } else if (std::string* const* text = std::get_if<std::string*>(&option.target)) {
    bound = app.add_option(option.names, **text, option.help);
  } else {
    // Through a callback, since CLI11 would split a value in [brackets] at its commas.
    auto* list = std::get<std::vector<std::string>*>(option.target);
    bound = app.add_option(
        option.names,
        [list](const CLI::results_t& values) {
          *list = values;
          return true;
        },
        option.help);
    bound->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (is_positional(option)) bound->expected(0, -1)->allow_extra_args();
  }
  if (!is_positional(option) && !option.value_name.empty()) {
    // An unset shell variable must not turn --cgroup "$GROUP" into the whole machine.
    bound->check([](const std::string& value) { return trim(value).empty() ? "is empty" : ""; });
  }
  if (!option.value_name.empty()) {
    bound->type_name("")->option_text(is_positional(option) ? " " : option.value_name);
  }
  if (!option.group.empty()) bound->group(option.group);
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& known,
                       const std::string& otherwise) {
  const std::string nearest = nearest_name(typed, known);
  return nearest.empty() ? otherwise : fmt::format("did you mean '{}'?", nearest);
}

Unexpected unexpected_argument(const Command& command, const std::string& argument) {
  std::vector<std::string> known;
  for (const Option& option : command.options) {
    for (const std::string_view name : split(option.names, ',')) {
      if (name.starts_with("--")) known.emplace_back(name);
    }
  }
  const std::string counterpart = counterpart_of(command.name, argument);
  return mistake(fmt::format("'{}' does not take '{}'", command.name, argument),
                 !counterpart.empty()
                     ? counterpart
                     : suggestion(argument.substr(0, argument.find('=')), known,
                                  fmt::format("see bpfsamp {} --help", command.name)));
}

bool takes_next_argument(const Command& command, const std::string& argument) {
  const auto needs_value = [&command](std::string_view name) {
    return std::any_of(command.options.begin(), command.options.end(), [&](const Option& option) {
      const std::vector<std::string_view> names = split(option.names, ',');
      return !option.value_name.empty() && std::count(names.begin(), names.end(), name) > 0;
    });
  };
  if (argument.starts_with("--")) return needs_value(argument);
  for (size_t i = 1; i < argument.size(); ++i) {  // As in -gF 99, but not -gF99.
    if (needs_value(std::string{'-', argument[i]})) return i + 1 == argument.size();
  }
  return false;
}

// Cuts off what goes untouched to the list of positional arguments.
std::vector<std::string> cut_tail(const Command& command, std::vector<std::string>& arguments) {
  for (auto next = arguments.begin(); next != arguments.end(); ++next) {
    if (*next == "--" || (command.options_end_at_positional && !next->starts_with('-'))) {
      std::vector<std::string> tail(*next == "--" ? next + 1 : next, arguments.end());
      arguments.erase(next, arguments.end());
      return tail;
    }
    if (next->starts_with('-') && takes_next_argument(command, *next) &&
        ++next == arguments.end()) {
      break;
    }
  }
  return {};
}

std::vector<std::string>* positional_list(const Command& command) {
  for (const Option& option : command.options) {
    const auto* list = std::get_if<std::vector<std::string>*>(&option.target);
    if (list != nullptr && is_positional(option)) return *list;
  }
  return nullptr;
}

void print_overview(const std::vector<Command>& commands) {
  fmt::print(
      "Samples any CPU or kernel event, and filters and adds up the samples in the kernel.\n\n"
      "Usage: bpfsamp COMMAND [OPTIONS]\n\nCommands:\n");
  for (const Command& command : commands) {
    if (!command.summary.empty()) fmt::print("  {:<10}{}\n", command.name, command.summary);
  }
  fmt::print("\nbpfsamp COMMAND --help shows a command's options, and --version the version.\n");
}

Result<const Command*> parse_options(const Command& command, std::vector<std::string> arguments) {
  CLI::App app(command.summary, "bpfsamp " + command.name);
  app.allow_extras();
  for (const Option& option : command.options) bind(app, option);
  if (!command.examples.empty()) {
    app.footer(fmt::format("Examples:\n  {}", fmt::join(command.examples, "\n  ")));
  }
  std::vector<std::string>* positionals = positional_list(command);
  std::vector<std::string> tail;
  if (positionals != nullptr) tail = cut_tail(command, arguments);
  std::reverse(arguments.begin(), arguments.end());
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return nullptr;
  } catch (const CLI::Error& error) {
    return mistake(error.what(), fmt::format("see bpfsamp {} --help", command.name));
  }
  for (const std::string& extra : app.remaining()) {
    if (extra != "--") return unexpected_argument(command, extra);
  }
  if (positionals != nullptr) positionals->insert(positionals->end(), tail.begin(), tail.end());
  return &command;
}

}  // namespace

Result<const Command*> parse_command_line(const std::vector<Command>& commands,
                                          std::vector<std::string> arguments) {
  if (arguments.empty()) {
    print_overview(commands);
    return mistake("no command given");
  }
  const std::string verb = lower_case(arguments.front());
  arguments.erase(arguments.begin());
  if (verb == "help" && !arguments.empty()) {
    return parse_command_line(commands, {arguments.front(), "--help"});
  }
  if (verb == "help" || verb == "--help" || verb == "-h") {
    print_overview(commands);
    return nullptr;
  }
  if (verb == "--version" || verb == "-v") {
    fmt::print("bpfsamp {}\n", version());
    return nullptr;
  }
  std::vector<std::string> verbs;
  for (const Command& command : commands) {
    if (command.name == verb) return parse_options(command, std::move(arguments));
    verbs.push_back(command.name);
  }
  const std::string counterpart = counterpart_of(verb);
  return mistake(
      fmt::format("there is no command '{}'", verb),
      !counterpart.empty() ? counterpart : suggestion(verb, verbs, "see bpfsamp --help"));
}

}  // namespace bpfsamp::cli
