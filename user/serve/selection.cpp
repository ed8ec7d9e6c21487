#include "serve/selection.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "base/time.h"
#include "profile/reshape.h"

namespace bpfsamp::serve {
namespace {

constexpr std::string_view kBasePrefix = "base_";

bool is_about_time(std::string_view name) {
  return name == "from" || name == "to" || name == "seconds";
}

// "now-1h" is how Grafana and Pyroscope write it. A URL turns the + of a zone into a space.
std::string end_of_span(std::string_view value) {
  std::string text(trim(value));
  if (lower_case(text).starts_with("now")) return text.size() == 3 ? "-0" : text.substr(3);
  const size_t space = text.rfind(' ');
  if (space != text.npos && text.find(':') < space &&
      std::isdigit(static_cast<unsigned char>(text[space + 1])) != 0)
    text[space] = '+';
  return text;
}

}  // namespace

Result<Selection> Selection::parse(const NamedValues& parameters) {
  Selection selection;
  std::map<std::string, std::string> patterns;
  for (const auto& [typed, value] : parameters) {
    const std::string name = lower_case(typed);
    if (name.starts_with(kBasePrefix)) continue;
    if (name == "from" || name == "to") {
      (name == "from" ? selection.from : selection.to) = end_of_span(value);
    } else if (name == "query") {
      selection.query = value;
    } else if (name == "event") {
      selection.event = value;
    } else if (name == "seconds") {
      selection.duration = TRY(parse_duration(value));
    } else if (name == "comm" || name == profile::kHostKey ||
               std::ranges::count(profile::kContainerKeys, name) > 0) {
      patterns[name] += value + ',';
    } else if (!name.empty()) {
      return mistake(fmt::format("there is no parameter '{}'", typed),
                     fmt::format("there are seconds, from, to, query, event, comm, host, {}",
                                 fmt::join(profile::kContainerKeys, ", ")));
    }
  }
  if (selection.has_span() && selection.duration.count() != 0)
    return mistake("seconds and from or to each choose the time", "leave out seconds");
  selection.patterns.assign(patterns.begin(), patterns.end());
  return selection;
}

Result<std::optional<Selection>> Selection::parse_base(const NamedValues& parameters) {
  NamedValues own;
  for (const auto& [typed, value] : parameters) {
    const std::string name = lower_case(typed);
    if (!name.starts_with(kBasePrefix)) continue;
    const std::string rest = name.substr(kBasePrefix.size());
    if (rest.empty() || rest == "query" || rest == "event" || rest.starts_with(kBasePrefix))
      return mistake(fmt::format("there is no parameter '{}'", typed),
                     "the base can differ in its time and its labels");
    own.emplace_back(rest, value);
  }
  if (own.empty()) return std::nullopt;
  NamedValues all = own;
  for (const auto& [typed, value] : parameters) {
    const std::string name = lower_case(typed);
    const auto replaces = [&name](const auto& other) {
      return other.first == name || (is_about_time(other.first) && is_about_time(name));
    };
    if (std::ranges::none_of(own, replaces)) all.emplace_back(name, value);
  }
  return parse(all);
}

std::string Selection::span() const {
  return duration.count() != 0 ? fmt::format("-{}ns..", duration.count()) : from + ".." + to;
}

profile::Profile Selection::apply(profile::Profile profile) const {
  if (!event.empty()) profile = profile::keep_event(std::move(profile), event);
  std::vector<std::string> chosen;
  for (const auto& [key, list] : patterns) {
    const std::vector<std::string_view> globs = split(list, ',');
    chosen.push_back(fmt::format("{} {}", key, fmt::join(globs, " or ")));
    std::map<std::string, bool, std::less<>> verdicts;
    profile =
        profile::keep_rows(std::move(profile), [&, &key = key](const profile::KeyValues& row) {
          const std::string_view value = row[key];
          if (const auto known = verdicts.find(value); known != verdicts.end())
            return known->second;
          return verdicts[std::string(value)] = std::ranges::any_of(globs, [value](auto glob) {
                   return glob == value || glob_matches(glob, value);
                 });
        });
  }
  if (!chosen.empty()) {
    const bool is_of_all = profile.scope == "the whole machine";
    profile.scope = valid_utf8(
        fmt::format("{}{}", fmt::join(chosen, ", "), is_of_all ? "" : " in " + profile.scope));
  }
  return profile;
}

}  // namespace bpfsamp::serve
