#include "worker/runtime/savepoint/unread_records.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <vector>

#include "state-backup/record_file.h"

namespace millrace::runtime {
namespace {

constexpr std::uint64_t kFileBytes = std::uint64_t{64} << 20U;
constexpr std::size_t kBatchRecords = 1024;
constexpr Millis kPatienceMs = 30'000;
constexpr Millis kTurnMs = 20;

}  // namespace

UnreadRecords::UnreadRecords(const Context& context, Wakeup& wakeup) : wakeup_(wakeup), consumer_(context, {}) {
  for (const topology::RepartitionTopic& own : context.topology.layout().repartition_topics) {
    consumer_.source().look_up(own.topic, kRequestTimeoutMs);
  }
  queue_ = consumer_.source().make_queue(wakeup_);
}

void UnreadRecords::copy(const kafka::Partition& partition, std::int64_t from, std::int64_t to, const Files& files) {
  const std::unique_ptr<kafka::Fetcher> fetcher = queue_->fetch(partition, from);
  std::filesystem::path path;
  std::optional<backup::RecordFileWriter> file;
  const auto close = [&] {
    file->finish();
    file.reset();
    files.take(path);
  };
  std::vector<HeaderView> headers;
  for (Millis moved_at = steady_clock_ms(); from < to;) {
    if (files.cancelled() || steady_clock_ms() - moved_at > kPatienceMs) {
      throw std::runtime_error(
          fmt::format("could not read topic {} partition {} past offset {}", partition.topic, partition.index, from));
    }
    const std::int64_t before = from;
    kafka::RecordBatches batches;
    queue_->take(kBatchRecords, batches);
    for (const auto& batch : batches) {
      if (batch->fetcher() != fetcher.get()) continue;
      for (const kafka::Record& record : batch->records()) {
        if (record.offset >= to) break;
        if (!file) file.emplace(path = files.next());
        batch->read_headers(record, headers);
        file->add({record.key, record.value, record.timestamp, record.offset, headers});
        if (file->bytes() >= kFileBytes) close();
      }
      from = std::max(from, batch->next_offset());
    }
    from = std::max(from, fetcher->position());
    if (from != before) moved_at = steady_clock_ms();
    consumer_.pace_fetches(steady_clock_ms(), false);
    if (from < to && !queue_->has_more()) wakeup_.wait(kTurnMs);
  }
  if (file) close();
}

}  // namespace millrace::runtime
