#pragma once

#include <functional>

#include "base/result.h"
#include "serve/settings.h"

namespace bpfsamp::serve {

// Serves until SIGTERM or SIGINT. `load` is called at the start and at each SIGHUP.
[[nodiscard]] Status run_daemon(const std::function<Result<Settings>()>& load);

}  // namespace bpfsamp::serve
