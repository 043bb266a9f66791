#include "base/descriptor_post.h"

#include <cstring>
#include <memory>

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/files.h"
#include "base/guard.h"
#include "base/own_thread.h"
#include "base/poll.h"

namespace cudatrace {
namespace {

constexpr timeval kPatienceWithCaller{.tv_sec = 1};
constexpr timeval kPatienceWithPost{.tv_sec = 30};

struct Post {
  Descriptor listener;
  int (*answer)(const PostRequest&);
};

// One byte, and a descriptor beside it.
struct Parcel {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

// `call` is bind or connect.
bool call_with_address(auto call, int socket, std::uint64_t name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const char* end = fmt::format_to(address.sun_path + 1, "cudatrace-{:016x}", name);
  const auto length = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
  return TEMP_FAILURE_RETRY(call(socket, reinterpret_cast<const sockaddr*>(&address), length)) == 0;
}

void limit_waits(int socket, const timeval& limit) {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket, SOL_SOCKET, option, &limit, sizeof limit);
}

bool is_same_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

void serve(const Post& post, int caller) {
  PostRequest request{};
  limit_waits(caller, kPatienceWithCaller);
  if (!is_same_user(caller) || recv(caller, request.data(), request.size(), MSG_WAITALL) != sizeof request)
    return;
  const Descriptor descriptor(post.answer(request));
  if (!descriptor) return;
  Parcel parcel;
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_len = CMSG_LEN(sizeof(int));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  const int number = descriptor.get();
  std::memcpy(CMSG_DATA(header), &number, sizeof number);
  sendmsg(caller, &parcel.message, MSG_NOSIGNAL);
}

void* keep_post(void* given) noexcept {
  const Guard guard;
  pthread_setname_np(pthread_self(), "cudatrace-post");
  const Post& post = *static_cast<const Post*>(given);
  while (true) {
    const Descriptor caller(accept4(post.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (caller) {
      serve(post, caller.get());
    } else if (errno == EBADF || errno == ENOTSOCK || errno == EINVAL) {
      return nullptr;  // the program has closed it, and the number is no longer ours
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

}  // namespace

bool open_post(std::uint64_t name, int (*answer)(const PostRequest&)) {
  std::unique_ptr<Post> post(new Post{Descriptor(new_socket()), answer});
  const int listener = post->listener.get();
  if (!call_with_address(bind, listener, name) || listen(listener, SOMAXCONN) != 0) return false;
  const std::optional<pthread_t> thread = start_own_thread(keep_post, post.get());
  if (thread) pthread_detach(*thread);
  return thread && post.release() != nullptr;
}

int fetch_descriptor(std::uint64_t name, const PostRequest& request) {
  const Descriptor post(new_socket());
  limit_waits(post.get(), kPatienceWithPost);
  Parcel parcel;
  if (!call_with_address(connect, post.get(), name) || !is_same_user(post.get()) ||
      TEMP_FAILURE_RETRY(send(post.get(), request.data(), request.size(), MSG_NOSIGNAL)) != sizeof request ||
      TEMP_FAILURE_RETRY(recvmsg(post.get(), &parcel.message, MSG_CMSG_CLOEXEC)) != 1) {
    return -1;
  }
  int number = -1;
  const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS)
    std::memcpy(&number, CMSG_DATA(header), sizeof number);
  return number;
}

}  // namespace cudatrace
