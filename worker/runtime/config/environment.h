#pragma once

#include "common/base/host.h"
#include "worker/runtime/config/data_client.h"

namespace millrace::runtime {

// As the options and this process's environment choose it. Throws as DataClient's constructor does.
inline DataClient choose_data_client(const WorkerOptions& options) {
  return {options, environment_variable(kDataClientVariable).c_str()};
}

}  // namespace millrace::runtime
