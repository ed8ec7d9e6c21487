#include "events/libpfm.h"

#include <perfmon/pfmlib_perf_event.h>

#include <cstdlib>

#include <fmt/core.h>

#include "base/shared_library.h"
#include "base/text.h"

namespace bpfsamp::events::libpfm {
namespace {

Result<SharedLibrary> load_library() {
  const SharedLibrary library = TRY(SharedLibrary::open("libpfm.so.4", "libpfm4"));
  // The only way to make it encode for CPUs other than this one. A command must not inherit it.
  constexpr const char* kSwitch = "LIBPFM_ENCODE_INACTIVE";
  const bool was_set = getenv(kSwitch) != nullptr;
  setenv(kSwitch, "1", /*overwrite=*/0);
  const int status = LIBRARY_FUNCTION(library, pfm_initialize)();
  if (!was_set) unsetenv(kSwitch);
  if (status != PFM_SUCCESS) {
    return failure(fmt::format("libpfm4: {}", LIBRARY_FUNCTION(library, pfm_strerror)(status)));
  }
  return library;
}

const Result<SharedLibrary>& library() {
  static const Result<SharedLibrary> kLibrary = load_library();
  return kLibrary;
}

#define PFM(name) LIBRARY_FUNCTION(*library(), name)

std::vector<pfm_pmu_info_t> known_pmus() {
  constexpr int kRoomForNewerLibraries = 4;
  std::vector<pfm_pmu_info_t> infos;
  if (!library()) return infos;
  const auto get_info = PFM(pfm_get_pmu_info);
  for (int number = 0; number < PFM_PMU_MAX * kRoomForNewerLibraries; ++number) {
    pfm_pmu_info_t info{.size = sizeof info};
    if (get_info(static_cast<pfm_pmu_t>(number), &info) == PFM_SUCCESS) infos.push_back(info);
  }
  return infos;
}

std::string modifiers_of(const perf_event_attr& attr) {
  std::string letters(attr.precise_ip, 'p');
  if (attr.exclude_user == 0 && attr.exclude_kernel == 0) return letters;
  if (attr.exclude_user == 0) letters += 'u';
  if (attr.exclude_kernel == 0) letters += 'k';
  if (attr.exclude_user != 0 && attr.exclude_kernel != 0) letters += 'h';
  return letters;
}

void add_event(int index, std::vector<NamedEvent>& events) {
  pfm_event_info_t event{.size = sizeof event};
  if (PFM(pfm_get_event_info)(index, PFM_OS_NONE, &event) != PFM_SUCCESS) return;
  events.push_back({event.name, std::string(trim(event.desc))});
  for (int i = 0; i < event.nattrs; ++i) {
    pfm_event_attr_info_t umask{.size = sizeof umask};
    if (PFM(pfm_get_event_attr_info)(index, i, PFM_OS_NONE, &umask) == PFM_SUCCESS &&
        umask.type == PFM_ATTR_UMASK) {
      events.push_back({fmt::format("{}:{}", event.name, umask.name),
                        std::string(trim(umask.desc != nullptr ? umask.desc : event.desc))});
    }
  }
}

}  // namespace

Result<std::vector<PmuInfo>> pmus() {
  TRY(library());
  std::vector<PmuInfo> infos;
  for (const pfm_pmu_info_t& info : known_pmus()) {
    infos.push_back({info.name, info.type == PFM_PMU_TYPE_CORE, info.is_present != 0});
  }
  return infos;
}

Result<std::optional<Encoding>> encode(const std::string& pmu, const std::string& event) {
  TRY(library());
  perf_event_attr attr{};
  pfm_perf_encode_arg_t argument{.attr = &attr, .size = sizeof argument};
  const int status =
      PFM(pfm_get_os_event_encoding)(fmt::format("{}::{}", pmu, event).c_str(), PFM_PLM0 | PFM_PLM3,
                                     PFM_OS_PERF_EVENT_EXT, &argument);
  if (status == PFM_ERR_NOTFOUND) return std::nullopt;
  if (status != PFM_SUCCESS) {
    return mistake(fmt::format("libpfm4 refuses it: {}", PFM(pfm_strerror)(status)),
                   fmt::format("`bpfsamp list {}` shows its unit masks",
                               event.substr(0, event.find_first_of(":."))));
  }
  Encoding encoding{attr.type, attr.config, attr.config1, modifiers_of(attr)};
  (attr.freq != 0 ? encoding.frequency : encoding.period) = attr.sample_period;
  return encoding;
}

std::vector<NamedEvent> events_of(const std::string& pmu) {
  std::vector<NamedEvent> events;
  for (const pfm_pmu_info_t& info : known_pmus()) {
    if (info.name != pmu) continue;
    for (int index = info.first_event; index != -1; index = PFM(pfm_get_event_next)(index)) {
      add_event(index, events);
    }
  }
  return events;
}

}  // namespace bpfsamp::events::libpfm
