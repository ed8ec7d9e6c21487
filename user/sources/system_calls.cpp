// All system calls, from entry to return.
#include "sources/kinds.h"

namespace bpfsamp::sources {

Status plan_system_calls(Sampling& sampling, const Request& request) {
  sampling.object = Object::kSystemCalls;
  sampling.attachment = Attachment::kOnHooks;
  sampling.hooks = {{"on_return"}, {"on_enter"}};  // So that no entry lacks its return.
  thin_in_program(sampling);
  sampling.is_incessant = sampling.period == 1;
  return refuse_vectors(sampling, request.plan);
}

}  // namespace bpfsamp::sources
