#include "host/containers/directory.h"

#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/time.h"
#include "host/containers/cgroup_path.h"
#include "host/containers/hierarchy.h"
#include "host/containers/lasting_names.h"
#include "host/containers/runtime_files.h"
#include "host/containers/selectors.h"
#include "host/containers/tree_watcher.h"

namespace bpfsamp::containers {
namespace {

constexpr size_t kShortIdDigits = 12;
constexpr uint64_t kSecondNs = 1'000'000'000;
// Missing names are looked for again each time the cgroup's age has doubled, for a minute.
constexpr uint64_t kFirstRetryNs = kSecondNs / 50;
constexpr uint64_t kPatienceNs = 60 * kSecondNs;
constexpr uint64_t kBlindRescanNs = kSecondNs;

struct Cgroup {
  std::string path;
  uint64_t parent = 0;
  std::set<uint64_t> children;
  Clues clues;
  RuntimeNames found;
  Names names;
  uint64_t first_seen_ns = 0;
  bool removed = false;
  bool kept = false;

  [[nodiscard]] bool lacks_names() const {
    if (!clues.container_id.empty()) return found.container.empty();
    return !clues.pod_uid.empty() && found.pod.empty();
  }
};

// `name` is empty if no file has it.
std::string container_label(std::string name, const Cgroup& cgroup, bool is_in_named_pod) {
  // The kubelet keeps a log of every container but the sandbox.
  if (name.empty() && is_in_named_pod) return std::string(kSandbox);
  if (name.empty()) return cgroup.clues.container_id.substr(0, kShortIdDigits);
  const std::string& task = cgroup.found.task;
  if (!task.empty() && name.ends_with(task))
    name.replace(name.size() - task.size(), task.size(), "*");
  const std::string lasting = without_generated_ids(name);
  if (lasting == "*-infra") return std::string(kSandbox);  // Podman's.
  return lasting == "*" ? name : lasting;
}

// What a cgroup is called, given what its parent is called.
Names inherit(Names names, const Cgroup& cgroup, std::string_view host) {
  const Clues& clues = cgroup.clues;
  const RuntimeNames& found = cgroup.found;
  names.cgroup = cgroup.path.empty() ? "/" : cgroup.path;
  if (!clues.pod_uid.empty() && clues.pod_uid != names.pod_uid) {
    names.pod = names.pod_uid = clues.pod_uid;
    names.pod_namespace.clear();
    names.unit.clear();
    names.workload.clear();
  }
  if (!found.pod.empty()) {
    names.pod = found.pod;
    names.pod_namespace = found.pod_namespace;
    const bool is_static = !names.pod_uid.empty() && is_hexadecimal(names.pod_uid);
    names.workload =
        is_static ? workload_of_static_pod(found.pod, host) : workload_of_pod(found.pod);
  }
  if (!found.service.empty()) names.workload = found.service;
  if (clues.is_container()) {
    const std::string& name = clues.container.empty() ? found.container : clues.container;
    const bool is_in_named_pod = !names.pod_namespace.empty() && names.container.empty();
    names.container = container_label(name, cgroup, is_in_named_pod);
    names.nesting.push_back({name, clues.container_id});
    names.container_id = clues.container_id;
    names.image = found.image;
  }
  if (!clues.unit.empty()) names.unit = lasting_unit_name(clues.unit);
  return names;
}

}  // namespace

struct Directory::State {
  State(std::string files_root, std::string host_name, const Hierarchies& hierarchies)
      : root(std::move(files_root)), host(std::move(host_name)), watcher(hierarchies.v2) {
    const std::string outside(hierarchies.v2_is_whole ? "" : kOutside);
    unknown = {outside, outside, "", outside, outside, outside, outside, outside};
  }

  void catch_up() {
    const uint64_t now = monotonic_ns();
    if (watcher.is_partly_blind() && now >= next_rescan_ns) {
      watcher.rescan();
      next_rescan_ns = now + kBlindRescanNs;
    }
    RuntimeFiles files(root);
    for (TreeWatcher::Change& change : watcher.changes()) {
      change.added ? add(change, files, now) : remove(change.id, now);
    }
    while (!retries.empty() && retries.begin()->first <= now) {
      const uint64_t id = retries.extract(retries.begin()).mapped();
      if (!cgroups.contains(id)) continue;
      look_again(id, files);
      plan_retry(id, now);
    }
  }

  void add(TreeWatcher::Change& change, RuntimeFiles& files, uint64_t now) {
    Cgroup& cgroup = cgroups[change.id];
    cgroup = {.path = std::move(change.path), .parent = change.parent, .first_seen_ns = now};
    Clues& clues = cgroup.clues = read_clues(cgroup.path);
    if (!cgroup.path.empty() && !clues.is_container() &&
        files.has_container_named_like(cgroup.path)) {
      clues.container = last_component(cgroup.path);
    }
    cgroup.found = files.look_up(clues);
    if (Cgroup* parent = find(cgroup.parent)) parent->children.insert(change.id);
    rename(change.id);
    plan_retry(change.id, now);
  }

  void remove(uint64_t id, uint64_t now) {
    cgroups.at(id).removed = true;
    removals.emplace_back(now, id);
  }

  // A name that was found stays, whatever becomes of the files.
  void look_again(uint64_t id, RuntimeFiles& files) {
    Cgroup& cgroup = cgroups.at(id);
    if (!cgroup.lacks_names()) return;
    RuntimeNames found = files.look_up(cgroup.clues);
    if (found == cgroup.found || found == RuntimeNames{}) return;
    cgroup.found = std::move(found);
    rename(id);
  }

  void plan_retry(uint64_t id, uint64_t now) {
    const Cgroup& cgroup = cgroups.at(id);
    const uint64_t age = now - cgroup.first_seen_ns;
    if (cgroup.removed || !cgroup.lacks_names() || age > kPatienceNs) return;
    retries.emplace(now + std::max(age, kFirstRetryNs), id);
  }

  void rename(uint64_t id) {
    Cgroup& cgroup = cgroups.at(id);
    const Cgroup* parent = find(cgroup.parent);
    cgroup.names = inherit(parent != nullptr ? parent->names : Names{}, cgroup, host);
    changed.insert(id);
    for (const uint64_t child : cgroup.children) rename(child);
  }

  // Setting the timer also clears it.
  void set_timer() const {
    uint64_t due = retries.empty() ? UINT64_MAX : retries.begin()->first;
    if (watcher.is_partly_blind()) due = std::min(due, next_rescan_ns + 1);
    if (!changed.empty()) due = 1;
    itimerspec when{};
    if (due != UINT64_MAX) {
      when.it_value = {static_cast<time_t>(due / kSecondNs), static_cast<long>(due % kSecondNs)};
    }
    timerfd_settime(timer.get(), TFD_TIMER_ABSTIME, &when, nullptr);
  }

  Cgroup* find(uint64_t id) {
    const auto found = cgroups.find(id);
    return found == cgroups.end() ? nullptr : &found->second;
  }

  void forget(uint64_t id) {
    const Cgroup* cgroup = find(id);
    if (cgroup == nullptr || !cgroup->removed) return;
    if (Cgroup* parent = find(cgroup->parent)) parent->children.erase(id);
    cgroups.erase(id);
    changed.erase(id);
  }

  std::string root;
  std::string host;
  TreeWatcher watcher;
  Fd timer{timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)};
  Fd either{epoll_create1(EPOLL_CLOEXEC)};
  std::map<uint64_t, Cgroup> cgroups;
  std::set<uint64_t> changed;
  std::multimap<uint64_t, uint64_t> retries;           // From a time to an ID.
  std::deque<std::pair<uint64_t, uint64_t>> removals;  // Likewise.
  std::deque<std::pair<uint64_t, uint64_t>> kept_removals;
  uint64_t next_rescan_ns = 0;
  Names unknown;
};

Directory::Directory(std::unique_ptr<State> state) : state_(std::move(state)) {}

Directory::~Directory() = default;

Result<std::unique_ptr<Directory>> Directory::create(const std::string& root,
                                                     const std::string& host) {
  struct stat status{};
  if (!root.empty() && (stat(root.c_str(), &status) != 0 || !S_ISDIR(status.st_mode))) {
    return mistake(fmt::format("the host's root '{}' is not a directory", root));
  }
  const Hierarchies hierarchies = TRY(find_hierarchies());
  TRY(require_containers_in_v2(hierarchies));
  auto state = std::make_unique<State>(root, host, hierarchies);
  for (const int fd : {state->timer.get(), state->watcher.descriptor().get()}) {
    epoll_event readable{.events = EPOLLIN};
    const bool added = epoll_ctl(state->either.get(), EPOLL_CTL_ADD, fd, &readable) == 0;
    if (!added && fd == state->timer.get()) return system_failure("cannot watch cgroups", EMFILE);
  }
  state->catch_up();
  state->set_timer();
  return std::unique_ptr<Directory>(new Directory(std::move(state)));
}

int Directory::poll_fd() const { return state_->either.get(); }

std::vector<uint64_t> Directory::update() {
  state_->catch_up();
  std::vector<uint64_t> ids(state_->changed.begin(), state_->changed.end());
  state_->changed.clear();
  state_->set_timer();
  return ids;
}

std::vector<uint64_t> Directory::present() const {
  std::vector<uint64_t> ids;
  for (const auto& [id, cgroup] : state_->cgroups) {
    if (!cgroup.removed) ids.push_back(id);
  }
  return ids;
}

bool Directory::is_present(uint64_t id) const {
  const Cgroup* cgroup = state_->find(id);
  return cgroup != nullptr && !cgroup->removed;
}

const Names& Directory::names(uint64_t id) {
  if (state_->find(id) == nullptr) {
    state_->catch_up();
    state_->set_timer();
  }
  const Cgroup* cgroup = state_->find(id);
  return cgroup != nullptr ? cgroup->names : state_->unknown;
}

void Directory::keep(uint64_t id) {
  std::ignore = names(id);  // It may be too new to be known.
  if (Cgroup* cgroup = state_->find(id)) cgroup->kept = true;
}

void Directory::forget_unkept(uint64_t time_ns) {
  auto& removals = state_->removals;
  for (; !removals.empty() && removals.front().first < time_ns; removals.pop_front()) {
    const Cgroup* cgroup = state_->find(removals.front().second);
    if (cgroup != nullptr && cgroup->kept) {
      state_->kept_removals.push_back(removals.front());
    } else {
      state_->forget(removals.front().second);
    }
  }
}

void Directory::forget_removed(uint64_t time_ns) {
  forget_unkept(time_ns);
  auto& removals = state_->kept_removals;
  for (; !removals.empty() && removals.front().first < time_ns; removals.pop_front()) {
    state_->forget(removals.front().second);
  }
}

Status Directory::require_match(const Selectors& selectors) {
  state_->catch_up();
  state_->set_timer();
  std::vector<const Names*> running;
  for (const uint64_t id : present()) running.push_back(&state_->find(id)->names);
  return require_match_among(selectors, running);
}

}  // namespace bpfsamp::containers
