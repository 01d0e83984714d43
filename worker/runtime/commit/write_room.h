#pragma once

#include <algorithm>
#include <cstddef>

namespace millrace::runtime {

// How much of a thread's write buffers the open transaction may fill, beside the writes that are sealed. It leaves a
// quarter, so that the thread has room to go on while it commits. A half would leave more, but make half as many
// commits again, and each of those costs the broker.
constexpr std::size_t open_buffer_limit(std::size_t write_buffers, std::size_t sealed_bytes) {
  return write_buffers - std::clamp(sealed_bytes, write_buffers / 4, write_buffers);
}

}  // namespace millrace::runtime
