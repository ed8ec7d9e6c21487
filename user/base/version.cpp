#include "base/version.h"

namespace bpfsamp {

const char* version() { return BPFSAMP_VERSION; }

}  // namespace bpfsamp
