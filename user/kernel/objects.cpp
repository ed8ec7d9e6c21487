#include "kernel/objects.h"

#include <algorithm>

#include <native.skel.h>
#include <probes.skel.h>
#include <sampler.skel.h>
#include <syscalls.skel.h>
#include <waits.skel.h>

#include "kernel/loading.h"

namespace bpfsamp::kernel {

namespace {

// Calls `visit` with the object's skeleton, and with one that uses all its types of the kernel.
auto with_skeleton(sources::Object which, const auto& visit) {
  switch (which) {
    case sources::Object::kProbes:
      return visit.template operator()<probes_bpf, probes_bpf>();
    case sources::Object::kSystemCalls:
      return visit.template operator()<syscalls_bpf, syscalls_bpf>();
    case sources::Object::kWaits:
      return visit.template operator()<waits_bpf, waits_bpf>();
    case sources::Object::kNative:
      return visit.template operator()<native_bpf, sampler_bpf>();
    default:
      return visit.template operator()<sampler_bpf, sampler_bpf>();
  }
}

}  // namespace

void SamplingObject::read_kernel_types(sources::Object which) {
  std::ignore =
      with_skeleton(which, []<typename, typename Wider> { return kernel_types_of<Wider>(); });
}

Result<SamplingObject> SamplingObject::open(sources::Object which, const settings& chosen) {
  return with_skeleton(which, [&]<typename Skeleton, typename Wider>() -> Result<SamplingObject> {
    const std::shared_ptr<Skeleton> opened(TRY((open_object<Skeleton, Wider>())),
                                           Skeleton::destroy);
    opened->rodata->settings = chosen;
    SamplingObject object;
    object.skeleton_ = {opened, opened->skeleton};
    return object;
  });
}

bpf_map& SamplingObject::map(const char* name) const {
  // A map that is shared takes the name of the other, but not in the skeleton.
  const std::span maps(skeleton_->maps, skeleton_->map_cnt);
  return **std::ranges::find(maps, std::string_view(name), &bpf_map_skeleton::name)->map;
}

bpf_program& SamplingObject::program(const char* name) const {
  return *bpf_object__find_program_by_name(*skeleton_->obj, name);
}

}  // namespace bpfsamp::kernel
