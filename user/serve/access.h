#pragma once

#include <optional>

#include "serve/http_message.h"
#include "serve/settings.h"

namespace bpfsamp::serve {

// Refuses settings that would show profiles to the network unprotected.
[[nodiscard]] Status check_exposure(const Settings& settings);

// The refusal of a request that may not be answered.
[[nodiscard]] std::optional<Response> refuse_access(const Request& request,
                                                    const Settings& settings);

}  // namespace bpfsamp::serve
