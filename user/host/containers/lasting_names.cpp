#include "host/containers/lasting_names.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "host/containers/cgroup_path.h"

namespace bpfsamp::containers {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kWordBreaks = "-._@";

bool is_made_of(std::string_view text, std::string_view letters) {
  return !text.empty() && text.find_first_not_of(letters) == kNowhere;
}

// Empty if there is only one.
std::string_view last_word(std::string_view name) {
  const size_t dash = name.rfind('-');
  return dash == kNowhere || dash == 0 ? "" : name.substr(dash + 1);
}

std::string_view without_last_word(std::string_view name) {
  return name.substr(0, name.rfind('-'));
}

bool is_uuid(std::string_view text) {
  const std::vector<std::string_view> groups = split(text, '-');
  return std::ranges::equal(groups, std::array<size_t, 5>{8, 4, 4, 4, 12},
                            [](std::string_view group, size_t digits) {
                              return group.size() == digits && is_hexadecimal(group);
                            });
}

// "7", "c7", "p812", or the random digits of "r5f0c2ab1".
bool is_serial(std::string_view word) {
  constexpr size_t kShortestRandom = 8;
  if (word.empty()) return false;
  const std::string_view rest = word.substr(absl::ascii_isalpha(word.front()) ? 1 : 0);
  return is_made_of(rest, kDigits) || (word.size() >= kShortestRandom && is_hexadecimal(rest));
}

// Those of logind, systemd-run, Podman and desktops. Others' numbers may mean something.
bool is_numbered_by_its_maker(std::string_view stem, std::string_view type) {
  constexpr std::array kScopes = {"session-", "podman-", "rootless-netns-", "app-"};
  return stem.starts_with("run-") ||
         (type == ".scope" &&
          std::ranges::any_of(kScopes, [stem](const char* it) { return stem.starts_with(it); }));
}

// What a socket with Accept=yes starts: a count, and then addresses or the peer's IDs.
bool is_connection(std::string_view instance) {
  const size_t dash = instance.find('-');
  return dash != kNowhere && is_made_of(instance.substr(0, dash), kDigits) &&
         (instance.find(':') != kNowhere || is_made_of(instance, "0123456789-_"));
}

// Kubernetes leaves vowels and look-alikes out, and spells a hash's decimal digits in what remains.
constexpr std::string_view kRandomLetters = "bcdfghjklmnpqrstvwxz2456789";
constexpr std::string_view kHashLetters = "456789bcdf";
constexpr size_t kRandomSize = 5;
constexpr size_t kLongestGeneratedName = 63;

bool is_template_hash(std::string_view word) {
  return word.size() >= 6 && word.size() <= 10 && is_made_of(word, kHashLetters);
}

// A CronJob's Job has its time in minutes since 1970.
bool is_schedule_time(std::string_view word) {
  return word.size() == 8 && is_made_of(word, kDigits);
}

// From the name of a ReplicaSet, a Job or a DaemonSet.
std::string_view top_controller(std::string_view owner) {
  const std::string_view word = last_word(owner);
  if (is_template_hash(word) || is_schedule_time(word)) return without_last_word(owner);
  const bool is_indexed = is_made_of(word, kDigits);
  if (is_indexed && is_schedule_time(last_word(without_last_word(owner))))
    return without_last_word(without_last_word(owner));
  return owner;
}

}  // namespace

std::string without_generated_ids(std::string_view name) {
  constexpr size_t kUuidSize = 36;
  constexpr size_t kShortestId = 12;
  std::string lasting;
  while (!name.empty()) {
    const bool has_uuid = is_uuid(name.substr(0, kUuidSize));
    const std::string_view word =
        name.substr(0, has_uuid ? kUuidSize : name.find_first_of(kWordBreaks));
    lasting += has_uuid || (word.size() >= kShortestId && is_hexadecimal(word)) ? "*" : word;
    lasting += name.substr(word.size(), 1);
    name.remove_prefix(std::min(word.size() + 1, name.size()));
  }
  return lasting;
}

std::string lasting_unit_name(std::string_view unit) {
  std::string_view stem = unit.substr(0, unit.rfind('.'));
  const std::string type(unit.substr(stem.size()));
  if (const size_t at = stem.find('@'); at != kNowhere && is_connection(stem.substr(at + 1)))
    return std::string(stem.substr(0, at)) + "@*" + type;
  const std::string plain = without_generated_ids(stem);
  if (!is_numbered_by_its_maker(stem, type)) return plain + type;
  for (stem = plain; is_serial(last_word(stem));) stem = without_last_word(stem);
  return std::string(stem) + (stem == plain ? "" : "-*") + type;
}

std::string workload_of_pod(std::string_view pod) {
  const std::string_view word = last_word(pod);
  if (word.size() == kRandomSize && is_made_of(word, kRandomLetters))
    return std::string(top_controller(without_last_word(pod)));
  // The owner's name was cut to make room for the random letters, perhaps within its hash or time.
  const std::string_view cut = pod.substr(0, kLongestGeneratedName - kRandomSize);
  if (pod.size() == kLongestGeneratedName && is_made_of(pod.substr(cut.size()), kRandomLetters)) {
    const bool ends_in_number =
        is_made_of(last_word(cut), kHashLetters) || is_made_of(last_word(cut), kDigits);
    return std::string(ends_in_number ? without_last_word(cut) : cut);
  }
  return std::string(is_made_of(word, kDigits) ? without_last_word(pod) : "");
}

std::string workload_of_static_pod(std::string_view pod, std::string_view host) {
  // One of the two may have the domain and the other not.
  const std::string node = '-' + lower_case(host.substr(0, host.find('.')));
  pod = pod.substr(0, pod.find('.'));
  return std::string(pod.ends_with(node) ? pod.substr(0, pod.size() - node.size()) : "");
}

}  // namespace bpfsamp::containers
