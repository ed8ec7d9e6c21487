#include "host/containers/selectors.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "host/containers/cgroup_path.h"

namespace bpfsamp::containers {
namespace {

// Shorter ones, such as "db", are names far more often than IDs.
constexpr size_t kShortestIdPrefix = 4;
constexpr size_t kMostListed = 40;

// Equality too, since a glob takes the backslash of systemd's \x2d for an escape.
bool name_matches(std::string_view pattern, std::string_view name) {
  return !name.empty() && name != kOutside && (pattern == name || glob_matches(pattern, name));
}

bool id_matches(std::string_view pattern, std::string_view id) {
  return pattern.size() >= kShortestIdPrefix && id.starts_with(lower_case(pattern));
}

bool container_matches(std::string_view pattern, const Names& names) {
  return name_matches(pattern, names.container) ||
         std::ranges::any_of(names.nesting, [pattern](const Names::Container& one) {
           return name_matches(pattern, one.name) || id_matches(pattern, one.id);
         });
}

bool pod_matches(std::string_view pattern, const Names& names) {
  const size_t slash = pattern.find('/');
  if (slash != std::string_view::npos) {
    if (!glob_matches(pattern.substr(0, slash), names.pod_namespace)) return false;
    pattern.remove_prefix(slash + 1);
  }
  return name_matches(pattern, names.pod) || id_matches(pattern, names.pod_uid);
}

// Any unit on the path, slices included. As in systemctl, ".service" may be left off.
bool unit_matches(std::string_view pattern, const Names& names) {
  const std::string service = fmt::format("{}.service", pattern);
  return std::ranges::any_of(split(names.cgroup, '/'), [&](std::string_view name) {
    return is_unit_name(name) && (name_matches(pattern, name) || name_matches(service, name));
  });
}

struct SelectorKind {
  const char* noun;
  std::vector<std::string> Selectors::* patterns;
  bool (*matches)(std::string_view pattern, const Names& names);
  std::string (*shown)(const Names& names);
};

constexpr std::array<SelectorKind, 3> kSelectorKinds = {{
    {"container", &Selectors::containers, container_matches,
     [](const Names& names) { return names.container; }},
    {"pod", &Selectors::pods, pod_matches,
     [](const Names& names) {
       return names.pod_namespace.empty() ? names.pod : names.pod_namespace + '/' + names.pod;
     }},
    {"unit", &Selectors::units, unit_matches, [](const Names& names) { return names.unit; }},
}};

std::vector<std::string_view> patterns_of(const Selectors& selectors, const SelectorKind& kind) {
  std::vector<std::string_view> patterns;
  for (const std::string& list : selectors.*kind.patterns) {
    std::ranges::copy(split(list, ','), std::back_inserter(patterns));
    // An empty selector must match nothing, not vanish and leave the whole machine.
    if (split(list, ',').empty()) patterns.emplace_back();
  }
  return patterns;
}

Unexpected no_match(const SelectorKind& kind, std::string_view pattern,
                    const std::vector<const Names*>& cgroups) {
  std::set<std::string> distinct;
  for (const Names* names : cgroups) distinct.insert(kind.shown(*names));
  distinct.erase("");
  std::vector<std::string> running(distinct.begin(), distinct.end());
  const std::string cause = fmt::format("no {} matches '{}'", kind.noun, pattern);
  if (running.empty()) return mistake(cause, fmt::format("no {} is running", kind.noun));
  const std::string nearest = nearest_name(pattern, running);
  if (running.size() > kMostListed) {
    running.resize(kMostListed);
    running.push_back(fmt::format("and {} more", distinct.size() - kMostListed));
  }
  const std::string guess = nearest.empty() ? "" : fmt::format("did you mean '{}'? ", nearest);
  return mistake(cause, fmt::format("{}running: {}", guess, fmt::join(running, ", ")));
}

}  // namespace

bool Selectors::empty() const { return containers.empty() && pods.empty() && units.empty(); }

bool Selectors::select(const Names& names) const {
  for (const SelectorKind& kind : kSelectorKinds) {
    for (const std::string_view pattern : patterns_of(*this, kind)) {
      if (kind.matches(pattern, names)) return true;
    }
  }
  return false;
}

Status require_match_among(const Selectors& selectors, const std::vector<const Names*>& cgroups) {
  for (const SelectorKind& kind : kSelectorKinds) {
    for (const std::string_view pattern : patterns_of(selectors, kind)) {
      const auto matches = [&](const Names* names) { return kind.matches(pattern, *names); };
      if (std::ranges::none_of(cgroups, matches)) return no_match(kind, pattern, cgroups);
    }
  }
  return {};
}

}  // namespace bpfsamp::containers
