#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "metrics/selection.h"
#include "profile/parts.h"
#include "profile/profile.h"

namespace bpfsamp::sampler {

// A query in the kernel, which samples or counts.
class Recorder {
 public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder() = default;

  // `earlier` may be null. Else each event belongs to one of the two.
  virtual void begin(Recorder* earlier) = 0;
  // What was recorded since the last call, with names. Recording goes on meanwhile. It can wait for
  // files, and is for one thread at a time; the other calls are not and do not.
  [[nodiscard]] virtual profile::Profile take() = 0;
  // The same, if `with_whole` or if it keeps no totals apart.
  [[nodiscard]] virtual profile::Parts<profile::Profile> take_parts(bool /*with_whole*/) {
    return {take()};
  }
  // Called on another thread when take() would save memory.
  virtual void on_pile(std::function<void()> callback) = 0;
  // The next take() has all that is left.
  virtual void stop() = 0;

  // Without rows or accounting.
  [[nodiscard]] virtual std::vector<profile::EventProfile> events() const = 0;
  [[nodiscard]] virtual const metrics::Selection& metrics() const = 0;
  // Apart from what is shared.
  [[nodiscard]] virtual uint64_t kernel_memory_bytes() const = 0;
};

}  // namespace bpfsamp::sampler
