#pragma once

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

namespace bpfsamp {

// Names the calling thread, and leaves all signals to others.
inline void become_background_thread(const char* name) {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pthread_setname_np(pthread_self(), name);
}

// For a thread that sampling waits for, so that the profiled load cannot starve it.
inline void raise_thread_priority() {
  constexpr int kNiceness = -10;
  setpriority(PRIO_PROCESS, gettid(), kNiceness);
}

}  // namespace bpfsamp
