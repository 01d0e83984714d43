#pragma once

#include <memory>

#include "worker/state/engines/byte_store.h"

namespace millrace::state {

// An engine that starts empty and keeps everything on the heap.
std::unique_ptr<ByteStore> make_memory_engine();

}  // namespace millrace::state
