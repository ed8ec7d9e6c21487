#include "export/portable_pprof.h"

#include "export/prometheus.h"
#include "formats/pprof.h"

namespace bpfsamp::exporting {

std::string portable_type_name(const profile::EventProfile& event) {
  return event.name == "cpu-clock" ? "cpu" : label_name(event.name);
}

std::string to_portable_pprof(const profile::Profile& profile) {
  return formats::to_pprof(profile, portable_type_name);
}

}  // namespace bpfsamp::exporting
