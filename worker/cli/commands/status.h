#pragma once

#include <functional>
#include <string>

#include "worker/cli/commands/worker_client.h"

// `millrace status`. Like the other commands, these throw when they fail.
namespace millrace::cli {

struct StatusFlags {
  bool watch = false;
  std::string output = "text";  // Or json.
};

// The JSON of /v1/app, on one line.
std::string fetch_status(WorkerClient& worker);

// Prints what `fetch` returns. To watch, it does so whenever that changes, until the process is ended or `fetch` throws
// something other than Unavailable.
void show_status(const StatusFlags& flags, const std::function<std::string()>& fetch);

}  // namespace millrace::cli
