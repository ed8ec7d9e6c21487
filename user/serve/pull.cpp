#include "serve/pull.h"

#include "base/time.h"
#include "export/portable_pprof.h"

namespace bpfsamp::serve {

Pull::Pull(uint64_t request, LiveQuery& query, Selection selection)
    : request_(request),
      query_(query.settings().name),
      selection_(std::move(selection)),
      after_(query.windows().end_window()),
      sum_(query.settings().options.max_keys) {}

void Pull::end_if_due(LiveQuery& query) {
  if (monotonic_ns() < due_ns_) return;
  due_ns_ = UINT64_MAX;
  last_ = query.windows().end_window();
}

bool Pull::add(const LiveQuery::Window& window) {
  is_starting_ = window.number < after_;
  if (window.number == after_) due_ns_ = window.end_ns + selection_.duration.count();
  if (window.number > after_) sum_.merge(selection_.apply(window.profile));
  return window.number >= last_;
}

Response Pull::finish() { return pprof_response(std::move(sum_).finish()); }

Response pprof_response(const profile::Profile& profile) {
  return {.body = exporting::to_portable_pprof(profile),
          .type = "application/octet-stream",
          .headers = {{"Content-Disposition", "attachment; filename=\"profile.pb.gz\""}}};
}

}  // namespace bpfsamp::serve
