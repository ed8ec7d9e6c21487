#include "helper/spawner.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/threads.h"
#include "helper/encoding.h"
#include "helper/worker.h"

namespace bpfsamp::helper {
namespace {

constexpr uid_t kNobody = 65534;

void close_all_but(int kept) {
  // Stderr stays, for the message of a crash. The other two must not be free for a file to take.
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO}) {
    if (standard != kept) dup2(Fd(open("/dev/null", O_RDWR)).get(), standard);
  }
  close_range(STDERR_FILENO + 1, kept - 1, 0);
  close_range(std::max(kept, STDERR_FILENO) + 1, ~0U, 0);
}

// Root without CAP_SETUID stays root, but loses its capabilities all the same.
bool give_up_privileges() {
  if (geteuid() == 0) {
    std::ignore = setgroups(0, nullptr);
    std::ignore = setresgid(kNobody, kNobody, kNobody);
    std::ignore = setresuid(kNobody, kNobody, kNobody);
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  // Not dumpable, so that other processes of its user cannot reach the files that it holds.
  return syscall(SYS_capset, &header, none.data()) == 0 &&
         prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0;
}

// For the helpers and for us: counters take one for each event and each CPU or thread, and files
// one each.
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Result<std::unique_ptr<Spawner>> Spawner::start() {
  raise_descriptor_limit();
  std::unique_ptr<Spawner> spawner(new Spawner);
  spawner->shared_ = TRY(MappedMemory::map(-1, getpagesize(), "a page for the helpers"));
  auto [ours, its] = TRY(Channel::make_pair());
  spawner->pid_ = fork();
  if (spawner->pid_ < 0) return system_failure("cannot start a process");
  if (spawner->pid_ == 0) spawner->serve(its);
  spawner->channel_ = std::move(ours);
  return spawner;
}

Spawner::~Spawner() {
  channel_ = {};
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

void Spawner::serve(const Channel& parent) const {
  become_background_thread("bpfsamp-spawner");  // It ends with its channel, not at Ctrl-C.
  close_all_but(parent.fd());
  std::array<pid_t, 2> helpers{};
  while (true) {
    Fd socket;
    const std::optional<Role> role = decode<Role>(parent.receive(&socket).value_or(""));
    for (size_t i = 0; i < helpers.size(); ++i) {
      if (helpers[i] > 0 && (!role || i == static_cast<size_t>(*role))) {
        kill(std::exchange(helpers[i], 0), SIGKILL);
      }
    }
    if (!role) _exit(0);
    // Only now, so that no ID is reused while it may still be killed. One in a hung call stays.
    for (siginfo_t ended{}; waitid(P_ALL, 0, &ended, WEXITED | WNOHANG) == 0 && ended.si_pid != 0;
         ended = {}) {
      std::ranges::replace(helpers, ended.si_pid, 0);
    }

    errno = EMFILE;  // Why else a socket would be missing.
    const pid_t pid = helpers.at(static_cast<size_t>(*role)) = socket.valid() ? fork() : -1;
    if (pid == 0) {
      close_all_but(socket.get());
      become_background_thread(*role == Role::kTables ? "bpfsamp-tables" : "bpfsamp-names");
      if (*role == Role::kTables) raise_thread_priority();
      if (!give_up_privileges()) _exit(1);
      answer_requests(Channel(std::move(socket)), reading(*role));
    }
    std::ignore = parent.send(encode(pid > 0 ? pid : -errno));
  }
}

// Without a socket for it, there is no new one. Gives its ID, or an errno below zero.
pid_t Spawner::replace_helper(Role role, int socket) {
  const std::lock_guard lock(mutex_);
  if (!channel_.send(encode(role), socket)) return -ESRCH;
  return decode<pid_t>(channel_.receive().value_or("")).value_or(-ESRCH);
}

void Spawner::end(Role role) { std::ignore = replace_helper(role, -1); }

Result<HelperProcess> Spawner::spawn(Role role) {
  auto [ours, its] = TRY(Channel::make_pair());
  const pid_t pid = replace_helper(role, its.fd());
  if (pid < 0) return system_failure("cannot start the process that reads files", -pid);
  return HelperProcess{std::move(ours), pid};
}

}  // namespace bpfsamp::helper
