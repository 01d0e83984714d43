#include "worker/engine/processors/aggregation.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "worker/engine/processors/fields.h"

namespace millrace::processors {
namespace {

class Counting final : public Aggregation {
 public:
  void start(const Record& /*record*/, CacheEntry& entry) const override { entry.value = Value::integer(0); }
  void add(const Record& record, CacheEntry& entry) const override {
    entry.value = Value::integer(count(entry) + record.copies);
  }
  void subtract(const Record& /*record*/, CacheEntry& entry) const override {
    entry.value = Value::integer(count(entry) - 1);
  }
  void merge(const Record& /*record*/, CacheEntry& entry, const CacheEntry& other) const override {
    entry.value = Value::integer(count(entry) + count(other));
  }

 private:
  static std::int64_t count(const CacheEntry& entry) {
    const Value number = entry.value.resolved();
    if (number.is(expr::Kind::kInt)) return number.as_int();
    if (number.is(expr::Kind::kDouble)) return static_cast<std::int64_t>(number.as_double());
    throw expr::ValueError(
        fmt::format("the store holds {} where a count should be; give it the value format long", number.type_name()));
  }
};

class Reducing final : public Aggregation {
 public:
  Reducing(Folder add, Folder subtract) : add_(std::move(add)), subtract_(std::move(subtract)) {}

  void start(const Record& /*record*/, CacheEntry& /*entry*/) const override {}
  void add(const Record& record, CacheEntry& entry) const override {
    entry.value = entry.empty() ? record.value : add_(record, entry.value).owned();
  }
  void subtract(const Record& record, CacheEntry& entry) const override {
    entry.value = subtract_(record, entry.value).owned();
  }
  void merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const override {
    add(record.with_value(other.value), entry);
  }

 private:
  Folder add_;
  Folder subtract_;
};

class Folding final : public Aggregation {
 public:
  Folding(Function init, Folder add, Folder subtract, Joiner merge)
      : init_(std::move(init)), add_(std::move(add)), subtract_(std::move(subtract)), merge_(std::move(merge)) {}

  void start(const Record& record, CacheEntry& entry) const override { entry.value = init_(record); }
  void add(const Record& record, CacheEntry& entry) const override { entry.value = add_(record, entry.value).owned(); }
  void subtract(const Record& record, CacheEntry& entry) const override {
    entry.value = subtract_(record, entry.value).owned();
  }
  void merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const override {
    entry.value = merge_(record, entry.value, other.value).owned();
  }

 private:
  Function init_;
  Folder add_;
  Folder subtract_;
  Joiner merge_;
};

// A thousand years, which keeps sums of times and durations far from overflowing.
constexpr Millis kLongestDuration = Millis{1000} * 365 * 24 * 3'600'000;

// A new sliding window starts from the one before it, which may have closed a whole window ago.
Millis least_retention(const Windows& windows) {
  return (windows.kind == WindowKind::kSliding ? 2 * windows.size : windows.size) + windows.grace;
}

// A store drops an entry that is exactly its retention old, as in Kafka Streams. A session that old is still open. A
// sliding window that old, or a millisecond older, still shows the record after which an open window starts.
Millis needed_retention(const Windows& windows) {
  if (windows.kind == WindowKind::kHopping) return least_retention(windows);
  return least_retention(windows) + (windows.kind == WindowKind::kSession ? 1 : 2);
}

// The words are recorded with the app, and compared with those of later versions.
std::string in_words(const Windows& windows) {
  if (windows.kind == WindowKind::kSession) return fmt::format("sessions with a gap of {}ms", windows.size);
  if (windows.kind == WindowKind::kSliding) return fmt::format("sliding {}ms", windows.size);
  if (windows.advance == 0 || windows.advance == windows.size) return fmt::format("{}ms", windows.size);
  return fmt::format("{}ms every {}ms", windows.size, windows.advance);
}

}  // namespace

AggregationPtr counting() { return std::make_shared<Counting>(); }

AggregationPtr reducing(Folder add, Folder subtract) {
  return std::make_shared<Reducing>(std::move(add), std::move(subtract));
}

AggregationPtr folding(Function init, Folder add, Folder subtract, Joiner merge) {
  return std::make_shared<Folding>(std::move(init), std::move(add), std::move(subtract), std::move(merge));
}

std::optional<std::string> check_windows(const Windows& windows) {
  if (windows.size < (windows.kind == WindowKind::kSliding ? 0 : 1)) return "a window must last at least 1ms";
  if (windows.grace < 0) return "grace cannot be negative";
  if (std::max({windows.size, windows.grace, windows.retention.value_or(0)}) > kLongestDuration) {
    return "size, grace and retention must each be under 1000 years";
  }
  if (windows.kind == WindowKind::kHopping) {
    if (windows.advance < 1 || windows.advance > windows.size) return "advance must be from 1ms to the window's size";
    const Millis overlapping = (windows.size + windows.advance - 1) / windows.advance;
    if (overlapping > kMaxWindowsPerRecord) {
      return fmt::format("each record would fall into {} windows, and the limit is {}; raise advance or lower size",
                         overlapping, kMaxWindowsPerRecord);
    }
  }
  if (windows.retention && *windows.retention < least_retention(windows)) {
    return fmt::format("a retention of {}ms would drop windows that are still needed; raise it to at least {}ms",
                       *windows.retention, least_retention(windows));
  }
  return std::nullopt;
}

StoreSpec windowed_store(std::string name, serde::FormatPtr key_format, serde::FormatPtr value_format,
                         const Windows& windows) {
  StoreSpec spec = key_value_store(std::move(name), std::move(key_format), std::move(value_format));
  const bool sessions = windows.kind == WindowKind::kSession;
  spec.definition.kind = sessions ? state::StoreKind::kSession : state::StoreKind::kWindow;
  spec.definition.retention_ms = windows.retention.value_or(least_retention(windows));
  spec.definition.lead_ms = std::max<Millis>(0, needed_retention(windows) - spec.definition.retention_ms);
  spec.definition.window_size_ms = sessions ? 0 : windows.size;
  spec.definition.indexed_by_time = false;
  spec.definition.windows = in_words(windows);
  return spec;
}

}  // namespace millrace::processors
