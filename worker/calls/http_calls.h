#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "common/identity/secret.h"
#include "worker/engine/call_service.h"
#include "worker/plan/layout.h"

namespace millrace::calls {

// Makes the requests of a worker's `call` steps, on one thread of its own, so that they go on while tasks commit. Null
// for a layout without such steps. `secrets` are by name. Throws std::invalid_argument if one is missing or unusable.
std::shared_ptr<topology::CallService> make_http_calls(const topology::Layout& layout,
                                                       const std::map<std::string, identity::SecretData>& secrets,
                                                       std::size_t memory_limit_bytes);

}  // namespace millrace::calls
