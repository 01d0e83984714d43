#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "worker/cli/commands/worker_client.h"

// `millrace tap`, and `describe` of a running app. Like the other commands, these throw when they fail.
namespace millrace::cli {

struct TapFlags {
  std::string step;
  std::string filter;
  std::int64_t limit = 10;
  std::string timeout = "1m";
};

// Throws UsageError. For a command that takes a while to reach a worker.
void check_tap_flags(const TapFlags& flags);

// Prints records until it has `limit`, or the time is up.
void tap(WorkerClient& worker, const TapFlags& flags);

// The same JSON, with escapes for the characters that a terminal obeys or that reorder a line.
std::string safe_for_terminal(std::string_view json);

// `format` is text or mermaid.
void describe_running(WorkerClient& worker, const std::string& format);

}  // namespace millrace::cli
