#include "worker/server/queries.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/base/murmur2.h"
#include "worker/engine/processors/history_layout.h"
#include "worker/plan/lifetime.h"
#include "worker/serde/format.h"
#include "worker/server/running.h"

namespace millrace::server {
namespace {

// Well below a server's connections: workers that wait for each other must have some left to answer on.
constexpr int kMaxRunning = 48;
constexpr Millis kPeerTimeoutMs = 3000;
constexpr std::chrono::milliseconds kRetryPause{25};
// A page ends with the row that takes it past 1 MiB, which may be as large as a changelog allows.
constexpr std::size_t kMaxAnswerBytes = std::size_t{32} << 20U;

state::RowRange range_of(const Query& query, const state::StoreDefinition& store) {
  if (query.limit < 1 || query.limit > Query::kMaxLimit) {
    throw BadQuery(fmt::format("'limit' must be from 1 to {}; use 'after' for further pages", Query::kMaxLimit));
  }
  if (!store.schema().timed() && (query.from_time || query.to_time)) {
    throw BadQuery(fmt::format(
        "store '{}' has no windows, and 'from' and 'to' are times; for a range of keys use 'fromKey' and 'toKey'",
        store.name));
  }
  if (query.as_of && !store.history_ms) {
    throw BadQuery(fmt::format("store '{}' keeps no earlier versions for 'asOf'; give it a `history`", store.name));
  }
  if (query.as_of && (!query.key || *query.as_of < 0)) {
    throw BadQuery("'asOf' is for one key, and a time from 1970 on; ask for /keys/KEY");
  }
  return {.from_key = query.key ? query.key : query.from_key,
          .to_key = query.key ? query.key : query.to_key,
          .from_time = query.from_time.value_or(state::kEarliest),
          .to_time = query.to_time.value_or(state::kLatest),
          .max_rows = query.limit};
}

// A later partition may still owe its row with the page token's own id.
state::RowId resume_after(const PageToken& page_token, int partition) {
  state::RowId id = page_token.id;
  if (partition > page_token.partition && id.tail != state::kEarliest) --id.tail;
  return id;
}

std::optional<std::pair<Millis, Millis>> window_of(const state::RowId& id, const state::StoreDefinition& store) {
  const std::optional<state::WindowBounds> window = store.window_of(id.view());
  return window ? std::optional(std::pair(window->start, window->end)) : std::nullopt;
}

// Keeps the first page of the partitions' pages. It cuts by the same limits as they do, so it never passes the end of
// one that has more.
class PageMerger {
 public:
  explicit PageMerger(const state::RowRange& range) : max_rows_(range.max_rows), max_bytes_(range.max_bytes) {}

  void add(int partition, PartitionAnswer answer) {
    const auto old_rows = static_cast<std::ptrdiff_t>(rows_.size());
    for (auto& row : answer.page.rows) {
      rows_.push_back({{std::move(row.id), partition}, std::move(row.value), row.timestamp});
    }
    std::inplace_merge(rows_.begin(), rows_.begin() + old_rows, rows_.end(),
                       [](const Row& left, const Row& right) { return left.at < right.at; });
    std::size_t kept = 0;
    for (std::size_t bytes = 0; kept < std::min(rows_.size(), max_rows_) && bytes <= max_bytes_; ++kept) {
      bytes += rows_[kept].at.id.key.size() + rows_[kept].value.size();
    }
    more_ = more_ || answer.page.more || kept < rows_.size();
    rows_.resize(kept);
    lag_ = std::max(lag_, answer.lag);
  }

  [[nodiscard]] bool has_rows() const { return !rows_.empty(); }

  QueryPage finish(const state::StoreDefinition& store) {
    QueryPage page{.lag = lag_};
    if (more_ && !rows_.empty()) page.next = encode(rows_.back().at);
    for (Row& row : rows_) {
      const auto window = window_of(row.at.id, store);
      page.rows.push_back({std::move(row.at.id.key), std::move(row.value), row.timestamp, window});
    }
    return page;
  }

 private:
  struct Row {
    PageToken at;
    std::string value;
    Millis timestamp = 0;
  };

  std::size_t max_rows_;
  std::size_t max_bytes_;
  std::vector<Row> rows_;
  bool more_ = false;
  std::optional<std::int64_t> lag_;
};

}  // namespace

StoreDirectory directory_of(const runtime::Worker& worker) {
  return {.store = [&worker](std::string_view store) { return worker.store(store); },
          .route = [&worker](std::string_view store, int partition) { return worker.route(store, partition); }};
}

Queries::Queries(StoreDirectory directory, Options options)
    : directory_(std::move(directory)), options_(std::move(options)) {}

QueryPage Queries::run(const Query& query) {
  const auto store = directory_.store(query.store);
  if (!store) throw UnknownStore(query.store);
  PartitionRequest request{.application_id = options_.application_id,
                           .store = query.store,
                           .allow_stale = query.allow_stale,
                           .range = range_of(query, store->definition)};
  const auto page_token = query.after.empty() ? std::nullopt : std::optional(decode_page_token(query.after));
  const int partitions = store->global ? 1 : store->partitions;
  if (partitions == 0) throw QueryUnavailable("this worker has not found the app's topics yet; see /v1/status");
  const Running running(running_);
  if (running.number() > kMaxRunning)
    throw QueryUnavailable(fmt::format("this worker is busy with {} queries", kMaxRunning));

  const Millis deadline = steady_clock_ms() + options_.retry_for_ms;
  // A key is likeliest where the app would put it, but a source's producer may have chosen any partition.
  const int first = query.key ? kafka::partition_for(*query.key, partitions) : 0;
  const int asked = query.key && store->placed_as_app ? 1 : partitions;
  PageMerger merger(request.range);
  for (int turn = 0; turn < asked && !(query.key && merger.has_rows()); ++turn) {
    request.partition = (first + turn) % partitions;
    if (query.as_of) {
      QueryPage page = read_version(query, *store, request, deadline);
      if (!page.rows.empty() || turn + 1 == asked) return page;
      continue;
    }
    if (page_token) request.range.after = resume_after(*page_token, request.partition);
    merger.add(request.partition, read_partition(request, deadline));
  }
  return merger.finish(store->definition);
}

// Each read may see a later commit than the one before. A row becomes a version, and then passes out of the history, so
// in this order none is missed.
QueryPage Queries::read_version(const Query& query, const runtime::StoreInfo& store, PartitionRequest request,
                                Millis deadline) {
  QueryPage page;
  const auto first_row = [&](const std::string& from, const std::string& to) -> std::optional<state::Row> {
    request.range = {.from_key = from, .to_key = to, .max_rows = 1};
    PartitionAnswer answer = read_partition(request, deadline);
    page.lag = std::max(page.lag, answer.lag);
    return answer.page.rows.empty() ? std::nullopt : std::optional(std::move(answer.page.rows.front()));
  };
  const std::string& key = *query.key;
  const Millis time = *query.as_of;
  const auto found = [&](std::string_view value, Millis timestamp) {
    const std::optional<Millis>& ttl = store.definition.ttl_ms;
    if (!ttl || time - timestamp < *ttl) page.rows.push_back({key, std::string(value), timestamp});
    return page;
  };
  const std::optional<state::Row> latest = first_row(key, key);
  if (latest && latest->timestamp <= time) return found(latest->value, latest->timestamp);

  request.store = topology::history_store_of(query.store);
  const std::optional<state::Row> version =
      first_row(processors::version_key(key, time), processors::version_key(key, 0));
  const std::string clock_key(processors::kHistoryClockKey);
  const std::optional<state::Row> clock = first_row(clock_key, clock_key);
  const Millis start = clock ? processors::history_start(serde::exact_format()->decode(clock->value), clock->timestamp,
                                                         *store.definition.history_ms)
                             : 0;
  if (time < start) {
    if (!latest && !version && !store.placed_as_app) return page;  // The key may be in another partition.
    throw BadQuery(
        fmt::format("the history of store '{}' starts at {} for this key; ask for a later time", query.store, start));
  }
  if (!version) return page;
  const expr::Value packed = serde::exact_format()->decode(version->value);
  const std::optional<std::string_view> row = processors::row_of_version(packed);
  return row ? found(*row, version->timestamp) : page;
}

PartitionAnswer Queries::answer_peer(PartitionRequest request) const {
  request.range.max_rows = std::min(request.range.max_rows, Query::kMaxLimit);
  const auto store = request.application_id == options_.application_id ? directory_.store(request.store) : std::nullopt;
  if (store && request.partition >= 0 && request.partition < store->partitions) {
    if (auto answer = read_here(request, directory_.route(request.store, request.partition))) return std::move(*answer);
  }
  throw QueryUnavailable("this worker cannot answer for that partition now");
}

PartitionAnswer Queries::read_partition(const PartitionRequest& request, Millis deadline) {
  while (true) {
    const runtime::StoreRoute route = directory_.route(request.store, request.partition);
    if (auto answer = read_here(request, route)) return std::move(*answer);
    // Stale reads are for sparing the owner and for outliving it, so it comes last.
    auto endpoints = request.allow_stale ? route.standby_endpoints : std::vector<std::string>();
    if (!route.owner_endpoint.empty()) endpoints.push_back(route.owner_endpoint);
    std::string trouble = "it is moving or being restored";
    for (const auto& endpoint : endpoints) {
      if (auto answer = read_from(endpoint, request, trouble)) return std::move(*answer);
    }
    if (steady_clock_ms() >= deadline) {
      throw QueryUnavailable(fmt::format("partition {} of store '{}' is unavailable: {}; try again{}",
                                         request.partition, request.store, trouble,
                                         request.allow_stale ? "" : ", or allow a stale answer from a standby"));
    }
    std::this_thread::sleep_for(kRetryPause);
  }
}

std::optional<PartitionAnswer> Queries::read_here(const PartitionRequest& request,
                                                  const runtime::StoreRoute& route) const {
  const bool is_owner = route.epoch != 0;
  if (!route.local || !(is_owner || (request.allow_stale && route.local_lag))) return std::nullopt;
  PartitionAnswer answer{.lag = is_owner ? std::nullopt : route.local_lag};
  try {
    answer.page = route.local->read(request.range);
  } catch (const state::StoreUnavailable&) {
    return std::nullopt;
  }
  // The task may have moved on during the read, or the standby may have started over.
  const runtime::StoreRoute now = directory_.route(request.store, request.partition);
  if (now.local != route.local || now.epoch != route.epoch || (!is_owner && !now.local_lag)) return std::nullopt;
  if (!is_owner) answer.lag = std::max(answer.lag, now.local_lag);
  return answer;
}

std::optional<PartitionAnswer> Queries::read_from(const std::string& endpoint, const PartitionRequest& request,
                                                  std::string& trouble) {
  http::ClientRequest call{.method = "POST",
                           .url = fmt::format("http://{}{}", endpoint, kPartitionRoute),
                           .body = encode(request),
                           .content_type = "application/octet-stream",
                           .timeout_ms = kPeerTimeoutMs,
                           .max_response_bytes = kMaxAnswerBytes};
  if (!options_.token.empty()) call.headers.emplace_back("Authorization", "Bearer " + options_.token);
  try {
    const http::ClientResponse response = client_.send(call);
    if (response.status == 200) return decode_answer(response.body);
    if (response.status == 401) {
      trouble = fmt::format("the worker at {} has another token", endpoint);
    } else if (response.status != 503) {
      trouble = fmt::format("the worker at {} answered with status {}", endpoint, response.status);
    }
  } catch (const http::ClientError& error) {
    trouble = error.what();
  } catch (const BadQuery& error) {
    trouble = error.what();
  }
  return std::nullopt;
}

}  // namespace millrace::server
