#include "serve/selection.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "base/time.h"
#include "profile/reshape.h"

namespace bpfsamp::serve {

Result<Selection> Selection::parse(const NamedValues& parameters) {
  Selection selection;
  std::map<std::string, std::string> patterns;
  for (const auto& [typed, value] : parameters) {
    const std::string name = lower_case(typed);
    if (name == "query") {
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
                     fmt::format("there are seconds, query, event, comm, host, {}",
                                 fmt::join(profile::kContainerKeys, ", ")));
    }
  }
  selection.patterns.assign(patterns.begin(), patterns.end());
  return selection;
}

profile::Profile Selection::apply(profile::Profile profile) const {
  if (!event.empty()) profile = profile::keep_event(std::move(profile), event);
  for (const auto& [key, list] : patterns) {
    const std::vector<std::string_view> globs = split(list, ',');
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
  return profile;
}

}  // namespace bpfsamp::serve
