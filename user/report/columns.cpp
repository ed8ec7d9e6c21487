#include "report/columns.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "annotate/annotate.h"
#include "base/text.h"
#include "profile/labels.h"

namespace bpfsamp::report {
namespace {

using profile::EventProfile;
using profile::Frame;
using profile::Profile;
using profile::Row;
using RowText = std::function<std::string(const Row&)>;

RowText thread_text(uint32_t Row::* field) {
  return [field](const Row& row) {
    return row.*field == 0 ? std::string(profile::kNone) : std::to_string(row.*field);
  };
}

// With its directory only if another file has the same name.
RowText module_text(const Profile& profile) {
  std::map<std::string, std::set<profile::StringId>, std::less<>> paths;
  for (const Frame& frame : profile.frames)
    paths[std::string(module_name(profile, frame.module))].insert(frame.module);
  return [&profile, paths = std::move(paths)](const Row& row) {
    const profile::StringId module = profile.frames[row.stack.back()].module;
    const auto& [name, same] = *paths.find(module_name(profile, module));
    return module == 0       ? std::string(profile::kNone)
           : same.size() > 1 ? profile.strings[module]
                             : name;
  };
}

// Null if it does not follow from a stack.
RowText stack_text(const Profile& profile, EventProfile& event, std::string_view name) {
  const auto leaf = [&profile](const Row& row) -> const Frame& {
    return profile.frames[row.stack.back()];
  };
  const auto function = [&profile](const Row& row) {
    return profile.strings[profile.frames[row.stack[sampled_function(profile, row)]].function];
  };
  if (name == "sym") return function;
  if (name == "dso") return module_text(profile);
  if (name == "[dso]")
    return [&profile, leaf](const Row& row) { return profile.strings[leaf(row).module]; };
  if (name == "mode")
    return [leaf](const Row& row) { return leaf(row).kernel ? "kernel" : "user"; };
  if (name == "srcline") {
    return [&profile, leaf](const Row& row) {
      const Frame& frame = leaf(row);
      return frame.source == 0 ? std::string(profile::kNone)
                               : fmt::format("{}:{}", profile.strings[frame.source], frame.line);
    };
  }
  if (name == "symoff") {
    return [function, texts = annotate::name_symoffs(profile, event.notes)](const Row& row) {
      return texts[row.stack.back()].empty() ? function(row) : texts[row.stack.back()];
    };
  }
  if (name != kSymNames) return nullptr;
  return [&profile](const Row& row) {
    std::string names;
    for (size_t i = sampled_function(profile, row); i < row.stack.size(); ++i) {
      const Frame& frame = profile.frames[row.stack[i]];
      names.append(profile.strings[frame.function]) += '\0';
      if (frame.kernel) names.append(frame_label(profile, frame)) += '\0';
      if (frame.inlined)
        names.append(profile.strings[frame.function]).append(profile::kInlinedSuffix) += '\0';
    }
    return names;
  };
}

}  // namespace

void add_column(Profile& profile, EventProfile& event, std::string_view name,
                const RowText& value) {
  absl::flat_hash_map<std::string, profile::StringId> ids;
  for (Row& row : event.rows) {
    const auto [place, is_new] = ids.try_emplace(value(row), profile.strings.size());
    if (is_new) profile.strings.push_back(place->first);
    row.key.push_back(place->second);
  }
  event.keys.emplace_back(name);
}

Result<size_t> find_column(Profile& profile, EventProfile& event, std::string_view name) {
  const size_t index =
      std::ranges::find(event.keys, lower_case(name), lower_case) - event.keys.begin();
  if (index < event.keys.size()) return index;
  const bool has_threads = event.rows.empty() || std::ranges::any_of(event.rows, &Row::tid);
  const RowText of_stack = event.has_stack() ? stack_text(profile, event, name) : nullptr;
  if (of_stack) {
    add_column(profile, event, name, [&](const Row& row) {
      return row.stack.empty() ? std::string(profile::kNone) : of_stack(row);
    });
    return index;
  }
  if (has_threads && (name == "pid" || name == "tid")) {
    add_column(profile, event, name, thread_text(name == "pid" ? &Row::pid : &Row::tid));
    return index;
  }
  std::set<std::string> known;
  for (const std::string& key : event.keys) {
    if (!key.starts_with('[')) known.insert(key);
  }
  if (has_threads) known.insert({"pid", "tid"});
  if (event.has_stack()) known.insert({"sym", "symoff", "srcline", "dso", "mode"});
  const std::string nearest = nearest_name(name, {known.begin(), known.end()});
  return mistake(
      fmt::format("'{}' was not saved; there is {}", name, fmt::join(known, ", ")),
      fmt::format("{}record it with run --by {}",
                  nearest.empty() ? "" : fmt::format("did you mean '{}'? Else ", nearest), name));
}

}  // namespace bpfsamp::report
