#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "base/timed_calls.h"
#include "base/warnings.h"
#include "helper/protocol.h"
#include "helper/spawner.h"

namespace bpfsamp::helper {

using FindMapping = std::function<std::optional<binary::CodeMapping>(uint64_t address)>;

// Has a helper parse profiled programs' files, and trusts nothing that it says. If the helper
// crashes or hangs, the file that it was reading is set aside and a new helper goes on without it.
// Thread-safe; calls take turns.
class Client {
 public:
  struct Usage {
    uint64_t cpu_ns = 0;
    uint64_t private_bytes = 0;
  };

  // All three must outlive it.
  Client(Role role, Spawner& spawner, TimedCalls& calls, Warnings& warnings,
         std::chrono::milliseconds patience = kFilePatience);

  // So that the first call need not wait for that. It would tell of a failure.
  void start_early();

  // Empty if it could not be read.
  [[nodiscard]] std::optional<binary::ElfSummary> summarize(const Fd& fd, const std::string& path);
  [[nodiscard]] unwind::Walk walk(const Request& finish_or_confirm, const FindMapping& find);
  // Without rows if the file cannot be read just now.
  [[nodiscard]] unwind::ChunkRules rules(const binary::CodeFilePtr& file, uint64_t offset,
                                         uint32_t chunks, bool with_costly);
  [[nodiscard]] unwind::ChunkRules rules(const binary::CodeFilePtr& file, unwind::CodeCopy copy);
  // A bit for each mask register that the function there uses; all if that is not known.
  [[nodiscard]] uint8_t masks_used(const binary::CodeFilePtr& file, uint64_t offset);
  [[nodiscard]] runtimes::RuntimeFile describe_runtime(const binary::CodeFilePtr& file);
  [[nodiscard]] symbols::Names names(const binary::CodeFilePtr& file, symbols::Detail detail,
                                     symbols::Question question, std::span<const uint64_t> offsets,
                                     std::span<const uint64_t> times = {});

  // Whether the file is set aside, so that its answers are those for a file out of reach.
  [[nodiscard]] bool is_resting(uint32_t file_id);

  // These two never wait for a call. The helper closes the file at the next flush().
  void forget(uint32_t file_id);
  [[nodiscard]] Usage usage() const;
  void flush();

 private:
  // Whom the present call is about.
  struct Context {
    binary::CodeFilePtr file;
    const FindMapping* find = nullptr;
    int passed_fd = -1;
    std::string path;  // Of that descriptor.
  };
  struct Trouble {
    uint64_t rest_ns = 0;
    uint64_t until_ns = 0;
  };
  enum class Failure : uint8_t { kCrashed, kHung };

  template <typename Reply>
  [[nodiscard]] std::optional<Reply> call(const Request& request, const Context& context);
  [[nodiscard]] tl::expected<std::string, Failure> exchange(const Request& request,
                                                            const Context& context);
  [[nodiscard]] bool await_message(int passed_fd, uint64_t& waited_ns) const;
  template <typename Reply>
  [[nodiscard]] bool answer(const Reply& reply, int fd = -1) const;
  [[nodiscard]] bool supply(const NeedFile& need, const Context& context);
  [[nodiscard]] bool supply(const NeedMapping& need, const Context& context);
  [[nodiscard]] bool supply(const NeedCompanion& need, const Context& context);
  [[nodiscard]] binary::CodeFilePtr offered(uint32_t id) const;
  [[nodiscard]] bool is_set_aside(uint32_t id) const;
  void report(const std::string& path, int fd, Failure failure);
  [[nodiscard]] Status start_helper();
  void end_helper();

  const Role role_;
  Spawner& spawner_;
  TimedCalls& calls_;
  Warnings& warnings_;
  const std::chrono::milliseconds patience_;
  std::atomic<pid_t> pid_ = 0;
  std::atomic<uint64_t> earlier_cpu_ns_ = 0;

  std::mutex forgotten_mutex_;
  std::vector<uint32_t> forgotten_;

  std::recursive_mutex mutex_;  // Guards all below. A walk may need the summary of a new file.
  Channel channel_;
  // The files that the helper may ask about.
  std::map<uint32_t, std::weak_ptr<const binary::CodeFile>> offered_;
  std::set<uint32_t> withheld_;  // It was told of these without their descriptors.
  std::map<uint32_t, Trouble> troubles_;
  std::map<uint64_t, uint64_t> hung_devices_;  // To the time.
};

// A client's names with one degree of detail.
class HelperNames : public symbols::NameSource {
 public:
  HelperNames(Client& client, symbols::Detail detail) : client_(client), detail_(detail) {}

  symbols::Names names(const binary::CodeFilePtr& file, symbols::Question question,
                       std::span<const uint64_t> offsets,
                       std::span<const uint64_t> times = {}) override {
    // Who asks for data types has no use for a cheaper answer.
    const bool is_access = question == symbols::Question::kAccess;
    return client_.names(file, is_access ? symbols::Detail::kFull : detail_, question, offsets,
                         times);
  }

 private:
  Client& client_;
  symbols::Detail detail_;
};

}  // namespace bpfsamp::helper
