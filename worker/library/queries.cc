#include "millrace/queries.h"

#include "worker/engine/processors/tables.h"
#include "worker/frontend/dsl/access.h"
#include "worker/library/hosted.h"
#include "worker/plan/graph.h"
#include "worker/server/hosted_worker.h"

namespace millrace::detail {
namespace {

std::optional<std::string> key_bytes(const topology::StoreSpec& store, const Datum& key) {
  std::string scratch;
  try {
    return std::optional<std::string>(serde::encode(*store.key_format, Access::value(key), scratch));
  } catch (const expr::ValueError& error) {
    throw std::invalid_argument("the key does not fit store '" + store.definition.name + "': " + error.what());
  }
}

Page<Datum, Datum> decoded(const topology::StoreSpec& store, server::QueryPage found) {
  Page<Datum, Datum> page{.next = std::move(found.next), .lag = found.lag};
  for (const server::QueryRow& row : found.rows) {
    page.rows.push_back({Access::datum(store.key_format->decode(row.key).owned()),
                         Access::datum(processors::visible_row(store.value_format->decode(row.value)).owned()),
                         row.timestamp});
    if (row.window) page.rows.back().window = Window{row.window->first, row.window->second};
  }
  return page;
}

}  // namespace

Page<Datum, Datum> query(const App& app, const std::string& store, const Datum& key, const Datum& from_key,
                         const Datum& to_key, const QueryOptions& options) {
  const Hosted hosted = Access::hosted(app);
  const auto graph = hosted.worker ? hosted.worker->worker().graph() : hosted.graph;
  const topology::StoreSpec* const spec = graph->store(store);
  if (spec == nullptr) throw server::UnknownStore(store);
  if (!hosted.worker) throw StoreUnavailable("the app is not running");
  try {
    return decoded(*spec, hosted.worker->queries().run({.store = store,
                                                        .key = key_bytes(*spec, key),
                                                        .from_key = key_bytes(*spec, from_key),
                                                        .to_key = key_bytes(*spec, to_key),
                                                        .from_time = options.from,
                                                        .to_time = options.to,
                                                        .as_of = options.as_of,
                                                        .limit = options.limit,
                                                        .after = options.after,
                                                        .allow_stale = options.allow_stale}));
  } catch (const server::QueryUnavailable& unavailable) {
    throw StoreUnavailable(unavailable.what());
  }
}

}  // namespace millrace::detail
