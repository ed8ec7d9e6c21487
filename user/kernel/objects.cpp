#include "kernel/objects.h"

#include <algorithm>

#include <native.skel.h>
#include <probes.skel.h>
#include <sampler.skel.h>
#include <syscalls.skel.h>
#include <waits.skel.h>

#include "kernel/loading.h"

namespace bpfsamp::kernel {

template <typename Skeleton, typename Wider>
Result<SamplingObject> SamplingObject::open(const settings& chosen) {
  const std::shared_ptr<Skeleton> opened(TRY((open_object<Skeleton, Wider>())), Skeleton::destroy);
  opened->rodata->settings = chosen;
  SamplingObject object;
  object.skeleton_ = {opened, opened->skeleton};
  return object;
}

Result<SamplingObject> SamplingObject::open(sources::Object which, const settings& chosen) {
  switch (which) {
    case sources::Object::kProbes:
      return open<probes_bpf>(chosen);
    case sources::Object::kSystemCalls:
      return open<syscalls_bpf>(chosen);
    case sources::Object::kWaits:
      return open<waits_bpf>(chosen);
    case sources::Object::kNative:
      return open<native_bpf, sampler_bpf>(chosen);
    default:
      return open<sampler_bpf>(chosen);
  }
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
