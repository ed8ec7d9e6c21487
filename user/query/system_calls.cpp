#include "query/system_calls.h"

#include <cstring>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "base/text.h"
#include "bpfsamp/query_frame.h"

namespace bpfsamp::query {
namespace {

// Each is lines of a number and a name, from the kernel's headers.
constexpr std::string_view kNativeCalls =
#include "system_calls_native.inc"
    ;
constexpr std::string_view k32BitCalls =
#include "system_calls_32.inc"
    ;

// Since Linux 5.1 a new call has one number everywhere. These are newer than Debian 12's headers.
constexpr size_t kFirstNewCall = 451;
constexpr std::string_view kNewCalls =
    "cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount "
    "lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat "
    "removexattrat open_tree_attr file_getattr file_setattr listns";

// Programs never see these, but tracepoints do.
constexpr size_t kFirstRestartError = 512;
constexpr std::string_view kRestartErrors =
    "ERESTARTSYS ERESTARTNOINTR ERESTARTNOHAND ENOIOCTLCMD ERESTART_RESTARTBLOCK";

class Vocabulary {
 public:
  template <typename NameOf>
  Vocabulary(size_t size, NameOf name_of) {
    for (size_t i = 0; i < size; ++i) words_.push_back(name_of(i));
    views_.assign(words_.begin(), words_.end());
  }

  void set(size_t first, std::string_view words) {
    for (const std::string_view word : split(words, ' ')) views_[first++] = word;
  }
  [[nodiscard]] std::span<const std::string_view> words() const { return views_; }

 private:
  std::vector<std::string> words_;
  std::vector<std::string_view> views_;
};

Vocabulary make_call_names() {
  Vocabulary names(size_t{2} * SYSCALL_NUMBERS, [](size_t index) {
    const size_t number = index % SYSCALL_NUMBERS;
    return number + 1 == SYSCALL_NUMBERS ? "[unknown]" : fmt::format("syscall_{}", number);
  });
  for (const auto& [first, table] : {std::pair{0, kNativeCalls}, {SYSCALL_NUMBERS, k32BitCalls}}) {
    names.set(first + kFirstNewCall, kNewCalls);
    for (const std::string_view line : split(table, '\n')) {
      const size_t space = line.find(' ');
      const uint64_t number = parse_number(line.substr(0, space)).value_or(SYSCALL_NUMBERS);
      if (number < SYSCALL_NUMBERS) names.set(first + number, line.substr(space));
    }
  }
  return names;
}

Vocabulary make_error_names() {
  constexpr size_t kErrors = 4096;
  Vocabulary names(kErrors, [](size_t number) {
    const char* name = number == 0 ? "" : strerrorname_np(static_cast<int>(number));
    return name != nullptr ? name : fmt::format("errno_{}", number);
  });
  names.set(kFirstRestartError, kRestartErrors);
  return names;
}

}  // namespace

std::span<const std::string_view> system_call_names() {
  static const Vocabulary names = make_call_names();
  return names.words();
}

std::span<const std::string_view> error_names() {
  static const Vocabulary names = make_error_names();
  return names.words();
}

}  // namespace bpfsamp::query
