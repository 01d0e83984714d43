#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "worker/cli/commands/worker_client.h"

// `millrace query`. Like the other commands, these throw when they fail.
namespace millrace::cli {

struct QueryFlags {
  std::string store;
  std::optional<std::string> key;  // Without it, a range. An empty key is a key.
  std::optional<std::string> from_key;
  std::optional<std::string> to_key;
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::optional<std::string> as_of;
  std::optional<std::int64_t> limit;  // Rows in all.
  bool stale = false;
};

// The route and its parameters, ready for those of a page to follow. Throws UsageError.
std::string query_path(const QueryFlags& flags);

// Prints each row as a line of JSON, page by page.
void print_rows(WorkerClient& worker, const std::string& path, std::optional<std::int64_t> limit);

}  // namespace millrace::cli
