#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"
#include "export/push_request.h"

namespace bpfsamp::exporting {

// A copy on disk of the requests that wait, one file for each. It reports what goes wrong, and
// pushing goes on without it. For one thread at a time.
class PushSpool {
 public:
  using Requests = std::vector<std::shared_ptr<const PushRequest>>;

  // The folder is made when it is first needed.
  explicit PushSpool(std::string folder) : folder_(std::move(folder)) {}

  [[nodiscard]] const std::string& folder() const { return folder_; }
  // What an earlier run left, oldest first.
  [[nodiscard]] std::vector<PushRequest> load();
  // Leaves files for exactly these. Gives the samples of those that could not be written.
  uint64_t keep_only(const Requests& requests);
  void remove(const PushRequest& request);

 private:
  [[nodiscard]] std::string path_of(const PushRequest& request) const;
  [[nodiscard]] Status save(const PushRequest& request) const;

  std::string folder_;
  std::set<std::string> paths_;
  bool is_failing_ = false;
};

}  // namespace bpfsamp::exporting
