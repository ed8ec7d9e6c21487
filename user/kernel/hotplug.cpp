#include "kernel/hotplug.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>
#include <set>

#include "base/text.h"

namespace bpfsamp::kernel {

Result<Hotplug> Hotplug::listen() {
  constexpr uint32_t kKernelEvents = 1;
  Hotplug hotplug;
  hotplug.socket_ =
      Fd(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = kKernelEvents};
  if (!hotplug.socket_.valid() ||
      bind(hotplug.poll_fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return system_failure("cannot listen for CPU hotplug on a netlink socket");
  }
  return hotplug;
}

CpuList Hotplug::arrivals() const {
  constexpr std::string_view kOnline = "online@/devices/system/cpu/cpu";
  std::set<int> cpus;
  std::array<char, 64> subject{};
  while (true) {
    const ssize_t size = recv(poll_fd(), subject.data(), subject.size() - 1, 0);
    if (size < 0 && errno == ENOBUFS) {  // Messages were dropped: any CPU may have returned.
      for (const int cpu : online_cpus().value_or(CpuList{})) cpus.insert(cpu);
      continue;
    }
    if (size < 0) return {cpus.begin(), cpus.end()};
    const std::string_view text = subject.data();
    if (!text.starts_with(kOnline)) continue;
    if (const auto cpu = parse_number(text.substr(kOnline.size()))) {
      cpus.insert(static_cast<int>(*cpu));
    }
  }
}

}  // namespace bpfsamp::kernel
