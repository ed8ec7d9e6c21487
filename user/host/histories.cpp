#include "host/histories.h"

#include <algorithm>

#include "base/time.h"

namespace bpfsamp::host {
namespace {

// An exit leaves no record if the process had left the watched cgroup.
constexpr uint64_t kRecheckNs = 60'000'000'000;
// A process is still sampled while the kernel takes it apart.
constexpr uint64_t kAfterlifeNs = 1'000'000'000;
// Per process between two calls of forget_before(). Samples older than all of them are truncated.
constexpr size_t kMaxVersions = 1024;

template <typename T>
T& unshared(std::shared_ptr<T>& shared) {
  if (shared.use_count() > 1) shared = std::make_shared<T>(*shared);
  return *shared;
}

void append(History& history, Version version) {
  if (history.versions.size() >= kMaxVersions) history.versions.erase(history.versions.begin());
  history.versions.push_back(std::move(version));
}

}  // namespace

Version* History::at(uint64_t time_ns) {
  const auto later = std::ranges::upper_bound(versions, time_ns, {}, &Version::since_ns);
  return later == versions.begin() ? nullptr : &*std::prev(later);
}

History& Histories::of(pid_t pid) {
  History& history = histories_[pid];
  if (history.versions.empty()) {
    history.checked_ns = monotonic_ns();
    history.versions.push_back({.rest = Version::Rest::kInProc,
                                .program = std::make_shared<Program>(Program{.mapper = {pid}})});
  }
  return history;
}

const History* Histories::find(pid_t pid) const {
  const auto found = histories_.find(pid);
  return found == histories_.end() ? nullptr : &found->second;
}

std::shared_ptr<Source> Histories::apply(const Record& record) {
  switch (record.kind) {
    case Record::Kind::kMapping:
      return map(record);
    case Record::Kind::kExec:
      begin(record, {.program = std::make_shared<Program>(
                         Program{.mapper = of(record.pid).versions.back().program->mapper,
                                 .wanted = wants_new_programs_})});
      break;
    case Record::Kind::kFork:
      fork(record);
      break;
    case Record::Kind::kThreadExit:
      exit_thread(record);
      break;
    case Record::Kind::kLoss:
      lose(record.time_ns);
      break;
    case Record::Kind::kKernelSymbol:
      break;
  }
  return nullptr;
}

void Histories::begin(const Record& record, Version version) {
  History& history = histories_[record.pid];
  version.since_ns = version.program->since_ns = record.time_ns;
  append(history, std::move(version));
  history.changed_ns = history.checked_ns = record.time_ns;
  history.exit_ns = 0;
  history.ended = false;
  changed_.insert(record.pid);
}

void Histories::fork(const Record& record) {
  Version child{.rest = Version::Rest::kInProc, .program = std::make_shared<Program>()};
  if (record.parent > 0) {
    const Version& parent = of(record.parent).versions.back();
    if (parent.rest == Version::Rest::kNothing) {
      child = {.program = std::make_shared<Program>(*parent.program), .snapshot = parent.snapshot};
      // Generated code is named per process. What the child inherits keeps the parent's names.
      child.program->anonymous.clear();
    } else {
      child.rest = Version::Rest::kInParent;
    }
  }
  child.program->mapper = {record.pid, record.parent};
  begin(record, std::move(child));
}

std::shared_ptr<Source> Histories::map(const Record& record) {
  History& history = of(record.pid);
  Program& program = *history.versions.back().program;
  const Piece piece = whole_piece(record.mapping);
  if (data_mappings_) {
    unshared(program.data).insert(piece);
    // The record of the first brk() does not say that it is the heap.
    if (program.wanted && program.heap_start == 0 && record.mapping.name.empty()) {
      program.heap_start = read_heap_start(record.thread);
    }
  }
  if (!record.mapping.executable) return nullptr;

  const Layout::Effect effect = history.versions.back().snapshot->code.effect_of(record.mapping);
  if (effect == Layout::Effect::kNone) return nullptr;
  // An addition needs no version: nothing ran at those addresses before.
  if (effect == Layout::Effect::kReplaces) {
    append(history, history.versions.back());
    history.versions.back().since_ns = record.time_ns;
  }
  Snapshot& snapshot = unshared(history.versions.back().snapshot);
  snapshot.code.insert(piece);
  snapshot.space.reset();
  history.changed_ns = record.time_ns;
  changed_.insert(record.pid);
  return program.wanted ? piece.source : nullptr;
}

void Histories::exit_thread(const Record& record) {
  const auto found = histories_.find(record.pid);
  if (found == histories_.end()) return;
  History& history = found->second;
  if (record.thread != record.pid && history.exit_ns == 0) return;
  history.exit_ns = record.time_ns;
  history.ended = live_thread(record.pid) == 0;
  if (history.ended) changed_.insert(record.pid);
}

void Histories::lose(uint64_t time_ns) {
  for (auto& [pid, history] : histories_) {
    const Version& last = history.versions.back();
    if (history.exit_ns != 0 && history.ended) continue;
    auto program = std::make_shared<Program>(*last.program);
    program->data = std::make_shared<DataHistory>();
    program->heap_start = 0;
    append(history, {.since_ns = std::max(time_ns, last.since_ns),
                     .rest = Version::Rest::kInProc,
                     .program = std::move(program)});
    history.changed_ns = time_ns;
    history.checked_ns = 0;
    changed_.insert(pid);
  }
}

void Histories::underlay(Version& version, Layout base) {
  for (const auto& [end, piece] : version.snapshot->code.pieces()) base.insert(piece);
  version.snapshot = std::make_shared<Snapshot>(Snapshot{std::move(base)});
  version.rest = Version::Rest::kNothing;
}

std::vector<pid_t> Histories::take_changed() {
  std::vector<pid_t> changed(changed_.begin(), changed_.end());
  changed_.clear();
  return changed;
}

void Histories::forget_before(uint64_t time_ns) {
  const uint64_t now = monotonic_ns();
  for (auto at = histories_.begin(); at != histories_.end();) {
    auto& [pid, history] = *at;
    if (!history.ended && (history.exit_ns != 0 || history.checked_ns + kRecheckNs < now)) {
      history.checked_ns = now;
      history.ended = live_thread(pid) == 0;
      if (history.ended && history.exit_ns == 0) history.exit_ns = now;
    }
    if (history.ended && history.exit_ns + kAfterlifeNs < time_ns) {
      changed_.insert(pid);
      at = histories_.erase(at);
      continue;
    }
    if (const Version* needed = history.at(time_ns)) {
      history.versions.erase(history.versions.begin(),
                             history.versions.begin() + (needed - history.versions.data()));
    }
    history.versions.back().program->data->forget_before(time_ns);
    ++at;
  }
}

}  // namespace bpfsamp::host
