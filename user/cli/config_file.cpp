#include "cli/config_file.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#define TOML_ENABLE_FORMATTERS 0
#define TOML_EXCEPTIONS 0
#include <toml++/toml.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::cli {
namespace {

std::string long_name(const Option& option) {
  return option.names.substr(option.names.find("--") + 2);
}

std::string usual_spelling(const toml::key& key) {
  std::string name = lower_case(key.str());
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

// An empty value is refused: it would read as "not set", which for a scope is the whole machine.
Result<std::string> value_text(const toml::node& node) {
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  const auto* text = node.as_string();
  if (text == nullptr) return mistake("takes text or a number");
  if (trim(text->get()).empty()) return mistake("is empty", "give a value, or leave the key out");
  return std::string(trim(text->get()));
}

Status assign(const Option& option, const toml::node& node) {
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    if (!node.is_boolean()) return mistake("takes true or false, without quotes");
    **flag = node.as_boolean()->get();
  } else if (std::string* const* text = std::get_if<std::string*>(&option.target)) {
    if (node.is_array()) return mistake("takes one value, not a list");
    **text = TRY(value_text(node));
  } else {
    auto& list = *std::get<std::vector<std::string>*>(option.target);
    if (const toml::array* array = node.as_array()) {
      for (const toml::node& item : *array) list.push_back(TRY(value_text(item)));
    } else {
      list.push_back(TRY(value_text(node)));
    }
    if (list.empty()) return mistake("is empty", "give a value, or leave the key out");
  }
  return {};
}

class ConfigReader {
 public:
  ConfigReader(const std::string& path, const std::string& section,
               const std::vector<Option>& top_level)
      : path_(path), section_(section), top_level_(top_level) {}

  Status fill(const toml::table& table, const std::vector<Option>& options) {
    std::set<std::string> seen;
    for (const auto& [key, node] : table) {
      const std::string name = usual_spelling(key);
      const auto option = std::ranges::find(options, name, long_name);
      if (!seen.insert(name).second) return mistake_at(key, "is given twice");
      if (name == section_ && &options == &top_level_) {
        TRY(note_tables(key, node));
      } else if (option == options.end()) {
        return unknown(key, options);
      } else if (const Status assigned = assign(*option, node); !assigned) {
        return mistake_at(key, assigned.error().cause, assigned.error().fix);
      }
    }
    return {};
  }

  std::vector<std::pair<std::string, const toml::table*>> tables;

 private:
  Status note_tables(const toml::key& key, const toml::node& node) {
    const std::string fix = fmt::format("start each with a line like [{}.cpu]", section_);
    if (!node.is_table()) return mistake_at(key, "takes named tables", fix);
    for (const auto& [name, table] : *node.as_table()) {
      if (!table.is_table() || name.empty()) return mistake_at(name, "is not a named table", fix);
      tables.emplace_back(name.str(), table.as_table());
    }
    std::ranges::sort(tables, {}, [](const auto& each) { return each.second->source().begin; });
    return {};
  }

  [[nodiscard]] Unexpected unknown(const toml::key& key, const std::vector<Option>& options) const {
    if (std::ranges::count(top_level_, usual_spelling(key), long_name) > 0) {
      return mistake_at(key, fmt::format("does not belong to one {}", section_),
                        fmt::format("move it above the first [{}.NAME]", section_));
    }
    std::vector<std::string> known = {section_};
    std::ranges::transform(options, std::back_inserter(known), long_name);
    const std::string nearest = nearest_name(usual_spelling(key), known);
    return mistake_at(key, "is not a known key",
                      nearest.empty() ? "the keys are the long options in --help"
                                      : fmt::format("did you mean '{}'?", nearest));
  }

  [[nodiscard]] Unexpected mistake_at(const toml::key& key, std::string_view problem,
                                      std::string fix = {}) const {
    return mistake(
        fmt::format("{}:{}: '{}' {}", path_, key.source().begin.line, key.str(), problem),
        std::move(fix));
  }

  const std::string& path_;
  const std::string& section_;
  const std::vector<Option>& top_level_;
};

}  // namespace

Status read_config_file(
    const std::string& path, const std::vector<Option>& top_level, const std::string& section,
    const std::function<std::vector<Option>(const std::string& name)>& open_table) {
  const Result<std::string> text = read_file(path, kMiB);
  if (!text) return mistake(text.error().cause, text.error().fix);
  const toml::parse_result parsed = toml::parse(*text);
  if (!parsed) {
    return mistake(fmt::format("{}:{}: {}", path, parsed.error().source().begin.line,
                               parsed.error().description()),
                   "the file is TOML in UTF-8, with lines like: key = \"value\"");
  }
  ConfigReader reader(path, section, top_level);
  TRY(reader.fill(parsed.table(), top_level));
  for (const auto& [name, table] : reader.tables) TRY(reader.fill(*table, open_table(name)));
  return {};
}

void overlay_options(const std::vector<Option>& lower, const std::vector<Option>& upper) {
  for (size_t i = 0; i < lower.size(); ++i) {
    std::visit(
        [&]<typename Value>(Value* value) {
          if (*value != Value{}) *std::get<Value*>(lower[i].target) = *value;
        },
        upper[i].target);
  }
}

std::string spell_options(const std::vector<Option>& options) {
  std::string text;
  for (const Option& option : options) {
    text += std::visit([](const auto* value) { return fmt::format("{}", std::tie(*value)); },
                       option.target);
  }
  return text;
}

}  // namespace bpfsamp::cli
