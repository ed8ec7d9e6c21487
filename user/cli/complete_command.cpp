#include "cli/complete_command.h"

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <set>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "events/catalog.h"
#include "metrics/selection.h"

namespace bpfsamp::cli {
namespace {

// Collects the candidates for the end of a word.
class Completions {
 public:
  explicit Completions(std::string_view word, size_t settled = 0)
      : settled_(word.substr(0, settled)), typed_(word.substr(settled)) {}

  void offer(std::string_view candidate, std::string_view description) {
    if (!candidate.starts_with(typed_)) return;
    answer_ += fmt::format("{}{}\t{}\n", settled_, candidate,
                           printable(description.substr(0, description.find('\n'))));
  }
  [[nodiscard]] const std::string& answer() const { return answer_; }

 private:
  std::string_view settled_;
  std::string_view typed_;
  std::string answer_ = "words\n";
};

const Option* option_named(const Command& command, std::string_view name) {
  const auto found = std::ranges::find_if(command.options, [name](const Option& option) {
    return std::ranges::count(split(option.names, ','), name) > 0;
  });
  return found == command.options.end() ? nullptr : &*found;
}

// The value starts at `start` in the word.
std::string complete_value(const Option& option, std::string_view word, size_t start) {
  const std::string& kind = option.value_name;
  if (kind.starts_with("FILE") || kind == "DIR" || kind == "PATH") return "files\n";
  // One past npos is 0.
  Completions completions(word, std::max(start, word.find_last_of(",{") + 1));
  if (kind.starts_with("EVENT") || kind == "PATTERN") {
    const auto listed = events::list_events({.words = {"*"}, .names_only = true});
    for (const events::Listed& event : listed.value_or(std::vector<events::Listed>{})) {
      completions.offer(event.name, event.source);
    }
  }
  if (kind == "METRIC") {
    std::set<std::string> groups;
    std::ignore = metrics::list_metrics({}, [&](const metrics::Listed& metric) {
      completions.offer(metric.name, metric.description);
      for (const std::string_view group : split(metric.groups, ';')) {
        if (groups.emplace(group).second) completions.offer(group, "group");
      }
      return false;
    });
  }
  return completions.answer();
}

std::string complete_option_name(const Command& command, std::string_view word) {
  Completions completions(word);
  for (const Option& option : command.options) {
    for (const std::string_view name : split(option.names, ',')) {
      if (name.starts_with('-')) completions.offer(name, option.help);
    }
  }
  completions.offer("--help", "Show the options");
  return completions.answer();
}

std::string complete_arguments(const Command& command, const std::vector<std::string>& words) {
  const size_t last = words.size() - 1;
  const std::string& word = words[last];
  for (size_t i = 1; i < last; ++i) {
    const Option* option = words[i].starts_with('-') ? option_named(command, words[i]) : nullptr;
    if (option != nullptr && !option->value_name.empty()) {
      if (++i == last) return complete_value(*option, word, 0);
    } else if (command.options_end_at_positional &&
               (words[i] == "--" || !words[i].starts_with('-'))) {
      return fmt::format("command {}\n", words[i] == "--" ? i + 1 : i);
    }
  }
  if (word.starts_with('-')) {
    const size_t equals = word.find('=');
    const Option* option = option_named(command, word.substr(0, equals));
    return equals != std::string::npos && option != nullptr
               ? complete_value(*option, word, equals + 1)
               : complete_option_name(command, word);
  }
  if (command.options_end_at_positional) return fmt::format("command {}\n", last);
  for (const Option& option : command.options) {
    if (!option.names.starts_with('-')) return complete_value(option, word, 0);
  }
  return complete_option_name(command, word);
}

std::string complete_words(const std::vector<std::string>& words) {
  Completions verbs(words.back());
  for (const Command& command : all_commands()) {
    if (command.summary.empty()) continue;
    if (words.size() == 1) {
      verbs.offer(command.name, command.summary);
    } else if (command.name == words.front()) {
      return complete_arguments(command, words);
    }
  }
  return verbs.answer();
}

}  // namespace

Command complete_command() {
  auto words = std::make_shared<std::vector<std::string>>();
  return {.name = "complete",
          .options = {{"words", "WORD", "What follows bpfsamp on the line", "", words.get()}},
          .run = [words]() -> Result<int> {
            if (words->empty()) words->emplace_back();
            TRY(write_all(STDOUT_FILENO, complete_words(*words), "the completions"));
            return 0;
          }};
}

}  // namespace bpfsamp::cli
