#include "helper/channel.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/files.h"

namespace bpfsamp::helper {
namespace {

constexpr uint32_t kMaxMessageBytes = 256 * kMiB;

struct Control {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

Result<std::pair<Channel, Channel>> Channel::make_pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return system_failure("cannot make a socket pair");
  }
  return std::pair(Channel(Fd(ends[0])), Channel(Fd(ends[1])));
}

bool Channel::send(std::string_view bytes, int passed_fd) const {
  if (bytes.size() > kMaxMessageBytes) return false;
  auto size = static_cast<uint32_t>(bytes.size());
  iovec parts[] = {{&size, sizeof size}, {const_cast<char*>(bytes.data()), bytes.size()}};
  msghdr message{.msg_iov = parts, .msg_iovlen = 2};
  Control control;
  if (passed_fd >= 0) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = control.bytes.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof passed_fd);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &passed_fd, sizeof passed_fd);
  }
  ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd(), &message, MSG_NOSIGNAL));
  if (sent < static_cast<ssize_t>(sizeof size)) return false;
  for (bytes.remove_prefix(sent - sizeof size); !bytes.empty(); bytes.remove_prefix(sent)) {
    sent = TEMP_FAILURE_RETRY(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent <= 0) return false;
  }
  return true;
}

std::optional<std::string> Channel::receive(Fd* passed) const {
  // Most messages arrive whole with their size, and no other can follow them.
  uint32_t size = 0;
  std::array<char, 8192> front;
  iovec parts[] = {{&size, sizeof size}, {front.data(), front.size()}};
  msghdr message{.msg_iov = parts, .msg_iovlen = 2};
  Control control;
  if (passed != nullptr) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = control.bytes.size();
  }
  ssize_t got = TEMP_FAILURE_RETRY(recvmsg(fd(), &message, MSG_CMSG_CLOEXEC));
  if (got < static_cast<ssize_t>(sizeof size)) return std::nullopt;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message); passed != nullptr && rights != nullptr) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(rights), sizeof received);
    *passed = Fd(received);
  }
  std::string bytes(front.data(), got - sizeof size);
  if (size > kMaxMessageBytes || bytes.size() > size) return std::nullopt;
  size_t filled = bytes.size();
  for (bytes.resize(size); filled < size; filled += got) {
    got = TEMP_FAILURE_RETRY(recv(fd(), &bytes[filled], size - filled, MSG_WAITALL));
    if (got <= 0) return std::nullopt;
  }
  return bytes;
}

}  // namespace bpfsamp::helper
