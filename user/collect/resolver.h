#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "collect/generated_rules.h"
#include "collect/rule_teacher.h"
#include "collect/script_host.h"
#include "host/host.h"
#include "kernel/code_maps.h"

namespace bpfsamp::collect {

// The thread that follows the host and answers what the kernel could not, for all of a daemon's
// queries. It is the only one that waits for /proc or for a profiled program's unwind tables, and
// neither sampling nor HTTP waits for it.
class Resolver {
 public:
  // A query, as far as the resolver must know it.
  struct Member {
    std::atomic<uint64_t> drained_ns = 0;  // Records older than this have been posted.
    uint64_t named_ns = 0;                 // Windows up to this have their cgroups' names.
    std::shared_ptr<containers::Directory> cgroups;
    std::function<void(std::span<const uint64_t>)> on_cgroups;  // New, or with new names.
  };

  [[nodiscard]] static Result<std::shared_ptr<Resolver>> start(
      std::unique_ptr<helper::Spawner> spawner);
  ~Resolver();

  // Tasks run on the thread, in order.
  void post(std::function<void()> task);
  template <typename Task>
  auto call(Task task) {
    const auto packaged =
        std::make_shared<std::packaged_task<std::invoke_result_t<Task>()>>(std::move(task));
    auto result = packaged->get_future();
    post([packaged] { (*packaged)(); });
    return result.get();
  }

  // These say for themselves what other threads may use.
  [[nodiscard]] host::Host& host() { return host_; }
  [[nodiscard]] kernel::CodeMaps& code() { return *code_; }

  // For tasks only.
  [[nodiscard]] RuleTeacher& teacher() { return teacher_; }
  [[nodiscard]] GeneratedRules& generated_rules() { return generated_rules_; }
  [[nodiscard]] ScriptHost& scripts() { return scripts_; }
  void join(Member& member) { members_.push_back(&member); }
  void leave(Member& member) { std::erase(members_, &member); }
  void follow_cgroups(containers::Directory& cgroups);
  // A long task calls this now and then, so that no ring of mapping records fills up.
  void keep_up();

 private:
  Resolver(std::unique_ptr<helper::Spawner> spawner, std::unique_ptr<kernel::CodeMaps> code,
           Fd wake);
  void run();
  [[nodiscard]] uint64_t drained_ns() const;
  void forget_before(uint64_t time_ns);

  std::unique_ptr<kernel::CodeMaps> code_;
  host::Host host_;
  RuleTeacher teacher_;
  GeneratedRules generated_rules_;
  ScriptHost scripts_;
  std::vector<Member*> members_;
  uint64_t forgotten_ns_ = 0;
  bool is_ending_ = false;

  Fd wake_;
  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  std::thread thread_;
};

}  // namespace bpfsamp::collect
