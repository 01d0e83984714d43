#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/clock.h"

namespace millrace::kafka {

class Fetcher;

// A view into its batch.
struct Record {
  NullableBytes key;
  NullableBytes value;
  Millis timestamp = 0;
  std::int64_t offset = 0;
  void* origin = nullptr;  // Where the batch finds the record's headers. It is null only if there are none.

  // Another thread wrote these bytes, so reading them unannounced would stall.
  void prefetch() const {
    constexpr std::size_t kCacheLine = 64;
    const std::string_view bytes = value.value_or(key.value_or(""));
    for (std::size_t at = 0; at < std::min(bytes.size(), 4 * kCacheLine); at += kCacheLine)
      __builtin_prefetch(&bytes[at]);
  }
};

// Committed records of one partition, in order, and the memory that they lie in. It may have none, and then only tells
// how far the partition has been read. It must not outlive its Source.
class RecordBatch {
 public:
  RecordBatch(const RecordBatch&) = delete;
  RecordBatch& operator=(const RecordBatch&) = delete;
  virtual ~RecordBatch() = default;

  // The one that read it. Compare it and no more, since it may be gone.
  [[nodiscard]] const Fetcher* fetcher() const { return fetcher_; }
  [[nodiscard]] std::span<const Record> records() const { return records_; }
  // Where reading goes on: past its records, and perhaps past markers and aborted records that follow them.
  [[nodiscard]] std::int64_t next_offset() const { return next_offset_; }
  // Whether that was the last stable offset when it was fetched.
  [[nodiscard]] bool reaches_end() const { return reaches_end_; }

  // Replaces the contents of `out`. Headers are parsed only here.
  virtual void read_headers(const Record& record, std::vector<HeaderView>& out) const = 0;

 protected:
  explicit RecordBatch(const Fetcher* fetcher) : fetcher_(fetcher) {}

  std::vector<Record> records_;
  std::int64_t next_offset_ = 0;
  bool reaches_end_ = false;

 private:
  const Fetcher* fetcher_;
};

}  // namespace millrace::kafka
