#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "base/fd.h"
#include "sampler/recorder.h"

namespace bpfsamp::sampler {

// The loop of run, top, stat and serve: cuts a recorder's stream into windows and names them. That
// can wait for files, so it has a thread of its own. A window ends when it is asked to, when it has
// reached its length, or when keys pile up.
class Windows {
 public:
  struct Window {
    profile::Profile profile;
    uint64_t number = 0;
    uint64_t end_ns = 0;
    std::optional<profile::Profile> totals;  // If the recorder keeps them apart.
    bool is_whole = true;  // If not, it has only totals, and a later profile has these samples too.
  };
  using Sink = std::function<void(Window window)>;

  // `recorder` must have begun, and must outlive it. `sink` is called by deliver() and finish().
  Windows(Recorder& recorder, std::chrono::nanoseconds length, Sink sink,
          uint64_t first_number = 1);
  Windows(const Windows&) = delete;
  Windows& operator=(const Windows&) = delete;
  ~Windows();

  // Gives the number of the window that ends now, or as soon as the one before is delivered.
  uint64_t end_window() { return end(true); }
  // The same, for one who needs no stacks.
  uint64_t end_totals() { return end(false); }
  // Readable when there is a window to deliver.
  [[nodiscard]] int poll_fd() const { return finished_signal_.get(); }
  // Never waits.
  void deliver();
  // Stops sampling, and delivers all that is left.
  void finish();

 private:
  uint64_t end(bool with_whole);
  [[nodiscard]] Window take(uint64_t number, bool with_whole);
  void run();
  void join();

  Recorder& recorder_;
  const std::chrono::nanoseconds length_;
  const Sink sink_;
  Fd finished_signal_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  uint64_t open_number_;
  bool should_end_ = false;
  bool wants_whole_ = false;
  bool is_finishing_ = false;
  std::optional<Window> finished_;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace bpfsamp::sampler
