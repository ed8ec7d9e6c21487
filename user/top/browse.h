#pragma once

#include "base/result.h"
#include "profile/profile.h"

namespace bpfsamp::top {

// Shows a saved result in the terminal until the user leaves or a signal asks to end.
[[nodiscard]] Status browse(profile::Profile saved);

}  // namespace bpfsamp::top
