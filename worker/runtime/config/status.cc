#include "worker/runtime/config/status.h"

#include <array>

namespace millrace::runtime {

std::string_view to_string(WorkerState state) {
  constexpr std::array kNames{"starting", "waiting", "restoring", "running", "draining", "failed", "stopped"};
  return kNames.at(static_cast<std::size_t>(state));
}

}  // namespace millrace::runtime
