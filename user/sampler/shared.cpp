#include "sampler/shared.h"

#include "collect/resolver.h"

namespace bpfsamp::sampler {

Result<Shared> Shared::start() {
  Shared shared;
  shared.resolver_ = TRY(collect::Resolver::start(TRY(helper::Spawner::start())));
  return shared;
}

Shared::Cost Shared::cost() const {
  const helper::Client::Usage helpers = resolver_->host().usage();
  return {resolver_->code().bytes(), helpers.cpu_ns, helpers.private_bytes};
}

}  // namespace bpfsamp::sampler
