#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/http/client.h"
#include "worker/runtime/worker.h"
#include "worker/server/query_wire.h"

namespace millrace::server {

class UnknownStore : public BadQuery {
 public:
  explicit UnknownStore(const std::string& name, const std::string& remedy = "`millrace describe` lists them")
      : BadQuery("there is no store '" + name + "'; " + remedy) {}
};

// No copy that may answer could be reached in time, as during a move. Asking again later will help.
class QueryUnavailable : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Where workers POST a PartitionRequest.
inline constexpr std::string_view kPartitionRoute = "/v1/peer/read";

// Keys are bytes, and every bound is inclusive.
struct Query {
  static constexpr std::size_t kMaxLimit = 1000;

  std::string store;
  std::optional<std::string> key;  // Asks the partition that has it. Without it, all are asked.
  std::optional<std::string> from_key;
  std::optional<std::string> to_key;
  std::optional<Millis> from_time;  // Windows that start in this range, or sessions that overlap it.
  std::optional<Millis> to_time;
  std::optional<Millis> as_of;  // For a `key` of a table with history.
  std::size_t limit = 100;
  std::string after;  // The previous page's `next`.
  bool allow_stale = false;
};

struct QueryRow {
  std::string key;
  std::string value;
  Millis timestamp = 0;
  std::optional<std::pair<Millis, Millis>> window;  // Start and end.
};

struct QueryPage {
  std::vector<QueryRow> rows;       // By key, then time.
  std::string next;                 // Empty on the last page.
  std::optional<std::int64_t> lag;  // Set if a standby answered: the most changelog offsets that one was behind.
};

// What a worker knows of its app's stores. Both are called on several threads at once.
struct StoreDirectory {
  std::function<std::optional<runtime::StoreInfo>(std::string_view store)> store;
  std::function<runtime::StoreRoute(std::string_view store, int partition)> route;
};

StoreDirectory directory_of(const runtime::Worker& worker);

// Answers queries from committed data, wherever it is. Threads may share one instance.
class Queries {
 public:
  struct Options {
    std::string application_id;
    std::string token;           // For other workers' routes.
    Millis retry_for_ms = 3000;  // Long enough for a planned move.
  };
  Queries(StoreDirectory directory, Options options);

  // Throws BadQuery or QueryUnavailable.
  QueryPage run(const Query& query);

  // For another worker: it never passes the request on, and never waits. Throws QueryUnavailable.
  [[nodiscard]] PartitionAnswer answer_peer(PartitionRequest request) const;

 private:
  QueryPage read_version(const Query& query, const runtime::StoreInfo& store, PartitionRequest request,
                         Millis deadline);
  PartitionAnswer read_partition(const PartitionRequest& request, Millis deadline);
  [[nodiscard]] std::optional<PartitionAnswer> read_here(const PartitionRequest& request,
                                                         const runtime::StoreRoute& route) const;
  std::optional<PartitionAnswer> read_from(const std::string& endpoint, const PartitionRequest& request,
                                           std::string& trouble);

  StoreDirectory directory_;
  Options options_;
  http::Client client_;
  std::atomic<int> running_ = 0;
};

}  // namespace millrace::server
