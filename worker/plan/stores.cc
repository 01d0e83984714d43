#include "worker/plan/stores.h"

#include <algorithm>
#include <utility>

namespace millrace::topology {
namespace {

// A store drops an entry that is exactly its retention old, as in Kafka Streams. A session that old is still open. A
// sliding window that old, or a millisecond older, still shows the record after which an open window starts.
Millis needed_retention(const Windows& windows) {
  if (windows.kind == WindowKind::kHopping) return least_retention(windows) + clock_change_allowance(windows);
  return least_retention(windows) + (windows.kind == WindowKind::kSession ? 1 : 2);
}

state::StoreKind kind_for(const Windows& windows) {
  if (windows.kind == WindowKind::kSession) return state::StoreKind::kSession;
  return windows.is_plain() ? state::StoreKind::kWindow : state::StoreKind::kPeriod;
}

}  // namespace

StoreSpec key_value_store(std::string name, serde::FormatPtr key_format, serde::FormatPtr value_format) {
  state::StoreDefinition definition{.name = std::move(name)};
  definition.key_format = key_format->name();
  definition.value_format = value_format->name();
  return {std::move(definition), std::move(key_format), std::move(value_format)};
}

StoreSpec windowed_store(std::string name, serde::FormatPtr key_format, serde::FormatPtr value_format,
                         const Windows& windows) {
  StoreSpec spec = key_value_store(std::move(name), std::move(key_format), std::move(value_format));
  spec.definition.kind = kind_for(windows);
  spec.definition.retention_ms = windows.retention.value_or(least_retention(windows));
  spec.definition.lead_ms = std::max<Millis>(0, needed_retention(windows) - spec.definition.retention_ms);
  spec.definition.window_size_ms = spec.definition.schema().has_window_size() ? windows.size : 0;
  spec.definition.indexed_by_time = false;
  spec.definition.windows = in_words(windows);
  return spec;
}

StoreSpec buffer_store(std::string name, serde::FormatPtr key_format) {
  StoreSpec spec = key_value_store(std::move(name), std::move(key_format), serde::exact_format());
  spec.definition.key_format = serde::bytes_format()->name();  // Records' keys are only a part of its own.
  return spec;
}

StoreSpec join_side_store(std::string name, serde::FormatPtr key_format, serde::FormatPtr value_format,
                          const JoinWindow& window) {
  const Windows span{.size = window.before + window.after, .grace = window.grace};
  StoreSpec spec = windowed_store(std::move(name), std::move(key_format), std::move(value_format), span);
  spec.definition.keeps_duplicates = true;
  // A record that is `grace` behind then looks back by the whole retention, and the window includes its ends.
  if (window.before == 0 || window.after == 0) spec.definition.lead_ms = 1;
  return spec;
}

StoreSpec dedupe_store(std::string name, serde::FormatPtr key_format, Millis within) {
  StoreSpec spec = key_value_store(std::move(name), std::move(key_format), serde::long_format());
  spec.definition.key_format = serde::bytes_format()->name();  // The record's key and the id, joined.
  spec.definition.kind = state::StoreKind::kWindow;
  spec.definition.window_size_ms = dedupe_bucket_length(within);
  // A record that is up to `within` behind the latest still finds the bucket before its own.
  spec.definition.retention_ms = 3 * dedupe_bucket_length(within);
  spec.definition.indexed_by_time = false;
  return spec;
}

}  // namespace millrace::topology
