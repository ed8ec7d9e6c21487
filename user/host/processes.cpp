#include "host/processes.h"

#include <algorithm>
#include <set>

#include "base/time.h"

namespace bpfsamp::host {
namespace {

// An exit leaves no record if the process had left the watched cgroup.
constexpr uint64_t kRecheckNs = 60'000'000'000;
// A process is still sampled while the kernel takes it apart.
constexpr uint64_t kAfterlifeNs = 1'000'000'000;
// Per process between two calls of forget_before(). Samples older than all of them are truncated.
constexpr size_t kMaxImages = 1024;
constexpr int kMaxAncestors = 16;

}  // namespace

std::shared_ptr<Image> Process::at(uint64_t time_ns) const {
  const auto later = std::ranges::upper_bound(images, time_ns, {}, &Image::since_ns);
  return later == images.begin() ? nullptr : *std::prev(later);
}

Process& Processes::of(pid_t pid) {
  Process& process = processes_[pid];
  if (process.images.empty()) {
    begin(pid, 0, {pid}).lacks_start = true;
    process.checked_ns = monotonic_ns();
  }
  return process;
}

Image& Processes::begin(pid_t pid, uint64_t time_ns, Mapper mapper) {
  Process& process = processes_[pid];
  if (process.images.size() >= kMaxImages) process.images.erase(process.images.begin());
  if (!process.images.empty()) time_ns = std::max(time_ns, process.latest().since_ns);
  process.checked_ns = time_ns;
  process.exit_ns = 0;
  return *process.images.emplace_back(std::make_shared<Image>(time_ns, mapper, bytes_));
}

Processes::Change Processes::apply(const Record& record, bool keeps_data) {
  switch (record.kind) {
    case Record::Kind::kMapping:
      return map(record, keeps_data);
    case Record::Kind::kExec:
      begin(record.pid, record.time_ns, of(record.pid).latest().mapper);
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
  return {};
}

void Processes::fork(const Record& record) {
  std::shared_ptr<Image> parent = record.parent > 0 ? of(record.parent).images.back() : nullptr;
  int ancestors = 0;
  for (const Image* each = parent.get(); each != nullptr; each = each->parent.get()) ++ancestors;
  Image& child = begin(record.pid, record.time_ns, {record.pid, record.parent});
  if (ancestors <= kMaxAncestors) child.parent = std::move(parent);
  child.lacks_start = !child.parent;
}

Processes::Change Processes::map(const Record& record, bool keeps_data) {
  Image& image = of(record.pid).latest();
  const auto source = std::make_shared<Source>(Source{record.mapping});
  if (keeps_data) image.data.insert(source);
  if (!record.mapping.executable) return {};
  // What a child has from its parent is not in its own layout.
  return {source, image.code.insert(source) || image.parent};
}

void Processes::exit_thread(const Record& record) {
  const auto found = processes_.find(record.pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  if (record.thread == record.pid || process.exit_ns != 0) process.exit_ns = record.time_ns;
}

void Processes::lose(uint64_t time_ns) {
  for (auto& [pid, process] : processes_) {
    const std::shared_ptr<Image> before = process.images.back();
    if (before->lacks_start && before->code.pieces().empty() && before->data.pieces().empty())
      continue;
    const uint64_t exit_ns = process.exit_ns;
    Image& after = begin(pid, time_ns, before->mapper);
    after.program_ns = before->program_ns;
    after.anonymous = before->anonymous;
    after.jit_dump = before->jit_dump;
    after.lacks_start = true;
    process.exit_ns = exit_ns;
    process.checked_ns = 0;  // Its exit may be among the lost.
  }
}

void Processes::forget_before(uint64_t time_ns) {
  const uint64_t now = monotonic_ns();
  for (auto next = processes_.begin(); next != processes_.end();) {
    const auto entry = next++;
    auto& [pid, process] = *entry;
    if (process.exit_ns == 0 && process.checked_ns + kRecheckNs < now) {
      process.checked_ns = now;
      if (live_thread(pid) == 0) process.exit_ns = now;
    }
    if (process.exit_ns != 0 && process.exit_ns + kAfterlifeNs < time_ns && live_thread(pid) == 0) {
      processes_.erase(entry);
      continue;
    }
    if (const auto needed = process.at(time_ns)) {
      process.images.erase(process.images.begin(), std::ranges::find(process.images, needed));
    }
    process.latest().code.forget_before(time_ns);
    process.latest().data.forget_before(time_ns);
  }
}

void Processes::keep_budget() {
  if (bytes_ <= kBudgetBytes) return;
  std::set<std::pair<size_t, Image*>, std::greater<>> by_size;
  for (const auto& [pid, process] : processes_) {
    for (const std::shared_ptr<Image>& image : process.images) {
      for (Image* each = image.get(); each != nullptr; each = each->parent.get()) {
        by_size.emplace(each->code.bytes() + each->data.bytes(), each);
      }
    }
  }
  for (const auto& [size, image] : by_size) {
    if (bytes_ <= kBudgetBytes / 4 * 3) break;
    image->code.clear();
    image->data.clear();
    image->lacks_start = true;
  }
}

}  // namespace bpfsamp::host
