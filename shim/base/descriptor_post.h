// Hands file descriptors to the same user's other processes on this machine, over an abstract Unix socket.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace cudatrace {

using PostRequest = std::array<std::byte, 64>;

// Starts a thread that answers each request with the new descriptor that `answer` gives, unless that is
// negative.
bool open_post(std::uint64_t name, int (*answer)(const PostRequest&));
// Negative if the post is gone, refuses, or does not answer within some seconds.
int fetch_descriptor(std::uint64_t name, const PostRequest& request);

}  // namespace cudatrace
