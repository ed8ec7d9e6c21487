#include "collect/resolver.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "base/threads.h"
#include "base/time.h"

namespace bpfsamp::collect {
namespace {

constexpr int kResolverIdleMilliseconds = 2000;
constexpr uint64_t kKeepUpNs = 1'000'000;
constexpr uint64_t kForgetPauseNs = 500'000'000;  // It visits every process and file.
// A record gets its time a little before it is visible, more so if its program is preempted.
constexpr uint64_t kRecordDelayNs = 1'000'000'000;

// Mapping records wake the thread at once, so that it opens a short process's files in time. In a
// storm of processes those wake-ups would be most of its cost, so it then looks at intervals.
class WakeBudget {
 public:
  static constexpr int kGapMilliseconds = 4;

  [[nodiscard]] bool allows_wake() const { return paid_until_ns_ < monotonic_ns() + kBurstNs; }
  void spend() {
    const uint64_t now = monotonic_ns();
    paid_until_ns_ = std::min(std::max(paid_until_ns_, now), now + kBurstNs) + kGapNs;
  }

 private:
  static constexpr uint64_t kGapNs = kGapMilliseconds * uint64_t{1'000'000};
  static constexpr uint64_t kBurstNs = 128 * kGapNs;
  uint64_t paid_until_ns_ = 0;
};

}  // namespace

Resolver::Resolver(std::unique_ptr<helper::Spawner> spawner, std::unique_ptr<kernel::CodeMaps> code,
                   Fd wake)
    : code_(std::move(code)),
      host_(std::move(spawner),
            {.on_replaced_code = [this](pid_t pid) { code_->replace_code(pid); },
             .on_opened =
                 [this](pid_t pid, const binary::CodeMapping& mapping) {
                   scripts_.prepare(pid, mapping);
                 }}),
      teacher_(host_, code_->rules()),
      generated_rules_(host_, *code_),
      scripts_(host_, *code_),
      wake_(std::move(wake)),
      thread_(&Resolver::run, this) {}

Result<std::shared_ptr<Resolver>> Resolver::start(std::unique_ptr<helper::Spawner> spawner) {
  std::unique_ptr<kernel::CodeMaps> code = TRY(kernel::CodeMaps::create());
  Fd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake.valid()) return system_failure("cannot make an eventfd");
  return std::shared_ptr<Resolver>(
      new Resolver(std::move(spawner), std::move(code), std::move(wake)));
}

Resolver::~Resolver() {
  post([this] {
    code_.reset();  // The table of files must be their last holder.
    is_ending_ = true;
  });
  thread_.join();
}

void Resolver::post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  const bool was_empty = tasks_.size() == 1;
  lock.unlock();
  if (was_empty) eventfd_write(wake_.get(), 1);
}

void Resolver::follow_cgroups(containers::Directory& cgroups) {
  const std::vector<uint64_t> changed = cgroups.update();
  for (const Member* member : members_) {
    if (member->cgroups.get() == &cgroups) member->on_cgroups(changed);
  }
}

void Resolver::keep_up() {
  if (monotonic_ns() > host_.tracker().rings().read_until_ns() + kKeepUpNs)
    host_.tracker().update();
}

uint64_t Resolver::drained_ns() const {
  uint64_t earliest = monotonic_ns();
  for (const Member* member : members_) earliest = std::min<uint64_t>(earliest, member->drained_ns);
  return earliest;
}

void Resolver::forget_before(uint64_t time_ns) {
  if (time_ns < forgotten_ns_ + kForgetPauseNs + kRecordDelayNs) return;
  forgotten_ns_ = time_ns - kRecordDelayNs;
  // In this order, so that a file which the kernel knew until just now counts as held.
  host_.forget_before(forgotten_ns_);
  code_->drop_idle_files();
  for (const Member* member : members_) {
    if (!member->cgroups) continue;
    uint64_t named_ns = forgotten_ns_;
    for (const Member* other : members_) {
      if (other->cgroups != member->cgroups) continue;
      named_ns = std::min(named_ns, other->named_ns - std::min(other->named_ns, kRecordDelayNs));
    }
    // Most short-lived cgroups are never sampled, and need not wait for the next window.
    member->cgroups->forget_unkept(forgotten_ns_);
    member->cgroups->forget_removed(named_ns);
  }
}

void Resolver::run() {
  become_background_thread("bpfsamp-resolve");
  raise_thread_priority();
  enum { kWake, kTracker, kFirstMember };
  WakeBudget budget;
  std::vector<pollfd> sources;
  while (true) {
    const bool prompt = budget.allows_wake();
    sources = {{wake_.get(), POLLIN}, {prompt ? host_.tracker().rings().poll_fd() : -1, POLLIN}};
    for (const Member* member : members_) {
      sources.push_back({member->cgroups ? member->cgroups->poll_fd() : -1, POLLIN});
    }
    poll(sources.data(), sources.size(),
         host_.tracker().wait_milliseconds(prompt ? kResolverIdleMilliseconds
                                                  : WakeBudget::kGapMilliseconds));
    if (sources[kTracker].revents != 0) budget.spend();
    host_.tracker().update();
    for (size_t i = 0; i < members_.size(); ++i) {
      if (sources[kFirstMember + i].revents != 0) follow_cgroups(*members_[i]->cgroups);
    }

    // Taken before the tasks, which then include all that concern earlier times.
    const uint64_t settled_ns = drained_ns();
    eventfd_t ignored = 0;
    if (sources[kWake].revents != 0) eventfd_read(wake_.get(), &ignored);
    std::unique_lock lock(mutex_);
    std::deque<std::function<void()>> tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (; !tasks.empty(); tasks.pop_front()) tasks.front()();
    if (is_ending_) return;
    scripts_.trim();
    forget_before(settled_ns);
  }
}

}  // namespace bpfsamp::collect
