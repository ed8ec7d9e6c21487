#include "host/containers/cgroup_path.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace bpfsamp::containers {
namespace {

constexpr size_t kIdDigits = 64;

std::optional<std::string_view> between(std::string_view text, std::string_view prefix,
                                        std::string_view suffix) {
  const size_t around = prefix.size() + suffix.size();
  if (text.size() <= around || !text.starts_with(prefix) || !text.ends_with(suffix)) return {};
  return text.substr(prefix.size(), text.size() - around);
}

std::string_view without_suffix(std::string_view text, std::string_view suffix) {
  return between(text, "", suffix).value_or(text);
}

// systemd writes "-" as \x2d in a part of a unit's name.
std::string unescape_unit_part(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool escaped = text.size() >= 4 && text.starts_with("\\x");
    const auto byte = escaped ? parse_digits(text.substr(2, 2), 16) : std::nullopt;
    plain += byte ? static_cast<char>(*byte) : text.front();
    text.remove_prefix(byte ? 4 : 1);
  }
  return plain;
}

// ID, RUNTIME-ID[.scope] or SLICE:RUNTIME:ID. A container's monitor is no part of it.
std::string container_id_in(std::string_view name) {
  name = without_suffix(name, ".scope");
  const size_t start = name.find_last_of("-:") + 1;
  const std::string_view id = name.substr(start);
  const bool monitor = name.substr(0, start).ends_with("conmon-");
  return id.size() == kIdDigits && is_hexadecimal(id) && !monitor ? std::string(id) : "";
}

// podUID, or kubepods-QOS-podUID.slice with "_" for "-". A static pod's UID has no dashes.
std::string pod_uid_in(std::string_view name) {
  name = without_suffix(name.substr(0, name.find(':')), ".slice");
  if (const size_t pod = name.rfind("-pod"); pod != std::string_view::npos) {
    name.remove_prefix(pod + 1);
  }
  std::string uid(between(name, "pod", "").value_or(""));
  std::replace(uid.begin(), uid.end(), '_', '-');
  std::string digits = uid;
  std::erase(digits, '-');
  return digits.size() == 32 && is_hexadecimal(digits) ? uid : "";
}

std::string container_name_in(std::string_view parent, std::string_view name) {
  if (parent == "lxc" || parent == "lxc.payload") return std::string(name);
  if (const auto lxc = between(name, "lxc.payload.", "")) return std::string(*lxc);
  if (const auto machine = between(name, "systemd-nspawn@", ".service")) {
    return unescape_unit_part(*machine);
  }
  for (const std::string_view prefix : {"machine-", "crun-", "runc-"}) {
    if (const auto scope = between(name, prefix, ".scope")) return unescape_unit_part(*scope);
  }
  return {};
}

std::optional<uid_t> slice_owner(std::string_view path) {
  for (const std::string_view name : split(path, '/')) {
    const auto uid = parse_digits(between(name, "user-", ".slice").value_or(""), 10);
    if (uid) return static_cast<uid_t>(*uid);
  }
  return std::nullopt;
}

}  // namespace

Clues read_clues(std::string_view path) {
  const std::string_view name = last_component(path);
  Clues clues{.container_id = container_id_in(name), .pod_uid = pod_uid_in(name)};
  if (!clues.container_id.empty()) {
    // Its scope does not count as a unit: that name changes with every restart.
    clues.user = slice_owner(path);
    return clues;
  }
  clues.container = container_name_in(last_component(parent_path(path)), name);
  if (is_unit_name(name) && !name.ends_with(".slice")) clues.unit = name;
  return clues;
}

bool is_unit_name(std::string_view name) {
  constexpr std::array kTypes = {".service", ".scope", ".slice", ".socket", ".mount", ".swap"};
  return std::ranges::any_of(kTypes, [name](const char* type) { return name.ends_with(type); });
}

bool is_hexadecimal(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string_view last_component(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

}  // namespace bpfsamp::containers
