#include "host/record_rings.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <ctime>
#include <map>

#include <fmt/core.h>

#include "base/cpus.h"
#include "base/mapped_memory.h"
#include "base/perf_open.h"
#include "base/time.h"
#include "binary/file_stamp.h"

namespace bpfsamp::host {
namespace {

// The records' layouts after their header, from perf_event_open(2).
struct MmapBody {
  uint32_t pid, tid;
  uint64_t start, size, offset;
  uint32_t major_id, minor_id;
  uint64_t inode, generation;
  uint32_t protection, flags;
};
struct CommBody {
  uint32_t pid, tid;
};
struct TaskBody {
  uint32_t pid, parent, tid, parent_tid;
};
struct KernelSymbolBody {
  uint64_t address;
  uint32_t size;
  uint16_t type, flags;
};
struct LostBody {
  uint64_t id, count;
};

constexpr size_t kLargestRecord = PATH_MAX + 128;

template <typename T>
T front_as(std::string_view bytes) {
  T value{};
  memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

template <typename Body>
std::string_view name_after(std::string_view bytes) {
  bytes.remove_prefix(std::min(sizeof(Body), bytes.size()));
  return bytes.substr(0, bytes.find('\0'));
}

// False for a record that changes nothing.
bool decode(const perf_event_header& header, std::string_view body, Record& record) {
  switch (header.type) {
    case PERF_RECORD_MMAP2: {
      const auto map = front_as<MmapBody>(body);
      record.kind = Record::Kind::kMapping;
      record.pid = static_cast<pid_t>(map.pid);
      record.thread = static_cast<pid_t>(map.tid);
      record.mapping = {.start = map.start,
                        .end = map.start + map.size,
                        .offset = map.offset,
                        .device = makedev(map.major_id, map.minor_id),
                        .inode = map.inode,
                        .time_ns = record.time_ns,
                        .executable = (header.misc & PERF_RECORD_MISC_MMAP_DATA) == 0,
                        .name = plain_mapping_name(name_after<MmapBody>(body))};
      return record.pid > 0;
    }
    case PERF_RECORD_COMM:
      record.kind = Record::Kind::kExec;
      record.pid = static_cast<pid_t>(front_as<CommBody>(body).pid);
      return record.pid > 0 && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT: {
      const auto task = front_as<TaskBody>(body);
      const bool exits = header.type == PERF_RECORD_EXIT;
      record.kind = exits ? Record::Kind::kThreadExit : Record::Kind::kFork;
      record.pid = static_cast<pid_t>(task.pid);
      record.thread = static_cast<pid_t>(task.tid);
      record.parent = static_cast<pid_t>(task.parent);
      return record.pid > 0 && (exits || record.pid == record.thread);
    }
    case PERF_RECORD_KSYMBOL: {
      const auto symbol = front_as<KernelSymbolBody>(body);
      record.kind = Record::Kind::kKernelSymbol;
      record.mapping = {.start = symbol.address,
                        .end = symbol.address + symbol.size,
                        .name = std::string(name_after<KernelSymbolBody>(body))};
      return (symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) == 0;
    }
    default:
      return false;
  }
}

perf_event_attr silent_event() {
  perf_event_attr attr{};
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.sample_type = PERF_SAMPLE_TIME;
  attr.sample_id_all = 1;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  attr.exclude_kernel = 1;
  return attr;
}

Unexpected refusal(int cpu) {
  Unexpected error = system_failure(fmt::format("cannot follow memory mappings on CPU {}", cpu));
  const int number = error.value().error_number;
  if (number == EACCES || number == EPERM) error.value().fix = "run as root";
  return error;
}

}  // namespace

struct RecordRings::Ring {
  Fd owner;
  std::vector<Fd> writers;
  MappedMemory memory;
  uint64_t last_record_ns = 0;
  bool awaits_count = false;  // Of the records that it lost.
};

struct RecordRings::Watching {
  Watch watch;
  Fd cgroup;
  size_t ring_bytes = 0;
  std::map<int, Ring> rings;
  uint64_t lost_records = 0;

  [[nodiscard]] bool covers(const Watch& other) const {
    return watch.threads.empty() && other.threads.empty() && !watch.is_member &&
           watch.eager == other.eager && watch.data_mappings >= other.data_mappings &&
           (!cgroup.valid() || binary::cached_status(cgroup.get()).stx_ino ==
                                   binary::cached_status(other.cgroup_fd).stx_ino);
  }
  // A child becomes a member only after the record of its fork.
  [[nodiscard]] bool wants(const Record& record) const {
    return !watch.is_member || record.kind == Record::Kind::kKernelSymbol ||
           watch.is_member(record.kind == Record::Kind::kFork ? record.parent : record.pid);
  }
};

uint64_t RecordRings::lost_records(const Watching& watching) { return watching.lost_records; }

Result<RecordRings::Handle> RecordRings::watch(const Watch& watch) {
  for (const std::weak_ptr<Watching>& known : watches_) {
    if (Handle shared = known.lock(); shared && shared->covers(watch)) return shared;
  }
  if (!epoll_.valid()) epoll_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll_.valid()) return system_failure("cannot make an epoll descriptor");
  const auto watching = std::make_shared<Watching>(Watching{watch});
  if (watch.cgroup_fd >= 0) watching->cgroup = Fd(fcntl(watch.cgroup_fd, F_DUPFD_CLOEXEC, 0));
  const CpuList cpus = TRY(online_cpus());
  // About 130 bytes a mapping and 1 KiB an exec.
  watching->ring_bytes = size_t{cpus.size() > 16 ? 64U : 256U} << (watch.data_mappings ? 12 : 10);
  for (const int cpu : cpus) TRY(open_ring(*watching, cpu));
  watches_.push_back(watching);
  has_data_mappings_ |= watch.data_mappings;
  // What is known of its processes may be from a watch that has ended.
  waiting_.push_back({.time_ns = monotonic_ns()});
  return watching;
}

Status RecordRings::reopen_cpu(Watching& watching, int cpu) {
  const auto old = watching.rings.find(cpu);
  // Events bound to threads outlive their CPU's absence.
  if (old != watching.rings.end() && !watching.watch.threads.empty()) return {};
  if (old != watching.rings.end()) drain(watching, old->second);
  watching.watch.from_exec = false;
  TRY(open_ring(watching, cpu));
  waiting_.push_back({.time_ns = monotonic_ns()});
  return {};
}

Status RecordRings::open_ring(Watching& watching, int cpu) {
  const Watch& watch = watching.watch;
  perf_event_attr follower = silent_event();
  follower.mmap = follower.mmap2 = follower.comm = follower.comm_exec = follower.task = 1;
  follower.mmap_data = watch.data_mappings;
  follower.inherit = !watch.threads.empty();
  follower.disabled = follower.enable_on_exec = watch.from_exec && !watch.threads.empty();

  // The ring belongs to an event that no thread's exit can hang up. Kernel symbols come from
  // whoever loads a program, so it spans the CPU.
  perf_event_attr owner = silent_event();
  owner.ksymbol = 1;
  owner.watermark = 1;
  // A file is surest to be found while its process lives, which may be for a millisecond.
  const size_t prompt = watch.data_mappings ? 1024 : 1;
  owner.wakeup_watermark = watch.eager ? prompt : watching.ring_bytes / 4;

  Ring ring{.owner = perf_open(owner, {.cpu = cpu}), .last_record_ns = monotonic_ns()};
  if (!ring.owner.valid()) return errno == ENODEV ? Status() : refusal(cpu);
  ring.memory = TRY(MappedMemory::map(ring.owner.get(), getpagesize() + watching.ring_bytes,
                                      "a ring of mapping records"));

  std::vector<PerfTarget> targets;
  for (const pid_t thread : watch.threads) targets.push_back({.pid = thread, .cpu = cpu});
  if (targets.empty()) targets.push_back({watching.cgroup.get(), cpu, watching.cgroup.valid()});
  for (const PerfTarget& target : targets) {
    Fd writer = perf_open(follower, target);
    if (!writer.valid() && errno == ESRCH) continue;
    if (!writer.valid() || ioctl(writer.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.owner.get()) != 0) {
      return refusal(cpu);
    }
    ring.writers.push_back(std::move(writer));
  }

  epoll_event readable{.events = EPOLLIN};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, ring.owner.get(), &readable) != 0) {
    return system_failure("cannot poll a ring of mapping records");
  }
  watching.rings.insert_or_assign(cpu, std::move(ring));
  return {};
}

void RecordRings::drain(Watching& watching, Ring& ring) {
  auto* control = ring.memory.as<perf_event_mmap_page>();
  const uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
  const uint64_t tail = control->data_tail;
  if (head == tail) return;

  const char* data = ring.memory.as<char>() + control->data_offset;
  const size_t at = tail % watching.ring_bytes;
  std::string copy(data + at, std::min<size_t>(head - tail, watching.ring_bytes - at));
  copy.append(data, head - tail - copy.size());
  __atomic_store_n(&control->data_tail, head, __ATOMIC_SEQ_CST);
  // The kernel tells of a loss only with its next record, which may be long in coming.
  const bool was_full =
      __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE) - tail + kLargestRecord >
      watching.ring_bytes;

  const size_t first_record = waiting_.size();
  for (std::string_view rest = copy; !rest.empty();) {
    const auto header = front_as<perf_event_header>(rest);
    if (header.size < sizeof header + sizeof(uint64_t) || header.size > rest.size()) break;
    const std::string_view body = rest.substr(sizeof header, header.size - sizeof header);
    rest.remove_prefix(header.size);
    if (header.type == PERF_RECORD_LOST) {
      watching.lost_records +=
          front_as<LostBody>(body).count - (std::exchange(ring.awaits_count, false) ? 1 : 0);
      continue;
    }
    Record record{.time_ns = front_as<uint64_t>(body.substr(body.size() - sizeof(uint64_t))),
                  .is_eager = watching.watch.eager};
    ring.last_record_ns = record.time_ns;
    if (decode(header, body, record) && watching.wants(record))
      waiting_.push_back(std::move(record));
  }
  if (was_full) {
    for (size_t i = first_record; i < waiting_.size(); ++i)
      lost_since_.try_emplace(waiting_[i].pid, ring.last_record_ns);
    waiting_.push_back({.time_ns = ring.last_record_ns});
    waiting_.push_back({.time_ns = monotonic_ns()});
    watching.lost_records += std::exchange(ring.awaits_count, true) ? 0 : 1;
  }
}

std::vector<Record> RecordRings::read() {
  // A later record may follow from one that its ring got just after our look, so it waits a turn.
  read_until_ns_ = monotonic_ns();
  uint64_t horizon = read_until_ns_;
  for (const Record& record : waiting_) horizon = std::max(horizon, record.time_ns);
  std::erase_if(watches_, [](const auto& known) { return known.expired(); });
  has_data_mappings_ = false;
  for (const std::weak_ptr<Watching>& known : watches_) {
    const Handle watching = known.lock();
    has_data_mappings_ |= watching->watch.data_mappings;
    for (auto& [cpu, ring] : watching->rings) drain(*watching, ring);
  }

  // What such a process has mapped on another CPU since may have been replaced unseen.
  std::erase_if(waiting_, [this](const Record& record) {
    const auto since = lost_since_.find(record.pid);
    return record.kind == Record::Kind::kMapping && since != lost_since_.end() &&
           record.time_ns > since->second;
  });
  lost_since_.clear();
  std::ranges::stable_sort(waiting_, {}, &Record::time_ns);
  const auto late = std::ranges::upper_bound(waiting_, horizon, {}, &Record::time_ns);
  std::vector<Record> ready(std::make_move_iterator(waiting_.begin()),
                            std::make_move_iterator(late));
  waiting_.erase(waiting_.begin(), late);
  return ready;
}

}  // namespace bpfsamp::host
