#pragma once

#include <functional>

#include "base/result.h"
#include "serve/settings.h"
#include "serve/watched_files.h"

namespace bpfsamp::serve {

// Serves until SIGTERM or SIGINT. `load` is called at the start, at each SIGHUP, and when one of
// the files that it has added has changed.
using LoadSettings = std::function<Result<Settings>(WatchedFiles& files)>;
[[nodiscard]] Status run_daemon(const LoadSettings& load);

}  // namespace bpfsamp::serve
