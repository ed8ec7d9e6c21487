#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "http.h"

namespace bpfsamp::test {

// A stand-in that takes and drops profiles by the rules in Pyroscope's source, with its default
// limits. It refuses connections until open().
class Pyroscope {
 public:
  static constexpr int kStall = 0;

  struct Profile {
    Labels labels;
    std::string pprof;
    std::vector<std::string> types;
    uint64_t period = 0;
    uint64_t samples = 0;  // The sum of the first value.
  };

  ~Pyroscope();

  void open();
  [[nodiscard]] std::string url() const;
  // One series, as Alloy forwards a pulled profile. Gives why it was refused, or nothing.
  std::string ingest(const Labels& labels, const std::string& pprof);
  // Takes a push.v1.PushRequest.
  Reply push(const std::string& body);
  // Answers the series of this service with `status`; 200 takes them again.
  void refuse(const std::string& service, int status);

  [[nodiscard]] std::vector<Reply> received() const;
  [[nodiscard]] std::vector<Profile> kept() const;
  [[nodiscard]] uint64_t samples_of(const std::string& service) const;

  std::atomic<int> status = 200;  // Any other is given to all requests.
  std::atomic<int> retry_after = 0;
  // Else one refused series fails its whole request without a word, as behind a gateway.
  std::atomic<bool> names_failed_series = true;

 private:
  void handle(Fd client);

  Fd listener_ = bind_loopback();
  mutable std::recursive_mutex mutex_;
  std::vector<Reply> received_;
  std::vector<Profile> kept_;
  std::set<std::pair<Labels, uint64_t>> series_times_;
  std::map<std::string, int> refused_;
  std::vector<Fd> stalled_;
  std::thread thread_;
};

}  // namespace bpfsamp::test
