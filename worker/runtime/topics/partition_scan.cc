#include "worker/runtime/topics/partition_scan.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "common/kafka/consumer.h"
#include "worker/runtime/config/settings.h"

namespace millrace::runtime {
namespace {

constexpr std::size_t kRecordsAtOnce = 1024;
constexpr Millis kLongestSleepMs = 20;

class MessageHeaders final : public topology::HeaderSource {
 public:
  explicit MessageHeaders(const kafka::Message& message) : message_(message) {}
  std::span<const HeaderView> headers() override {
    message_.read_headers(headers_);
    return headers_;
  }

 private:
  const kafka::Message& message_;
  std::vector<HeaderView> headers_;
};

struct Scan {
  Scan(kafka::Client& consumer, kafka::Queue& queue, const kafka::Partition& of, const OffsetRange& range)
      : partition(of), end(range.to), reader(consumer, of, range.from, queue) {}
  kafka::Partition partition;
  std::int64_t end;
  kafka::PartitionReader reader;
};

bool ends_at(const Scan& scan, const kafka::Message& message, const RecordTest& test) {
  if (message.offset() >= scan.end) return true;
  if (message.is_end()) return false;
  MessageHeaders headers(message);
  return test(scan.partition, {message.key(), message.value(), message.timestamp(), message.offset(), &headers});
}

}  // namespace

kafka::Offsets find_first_records(const std::map<kafka::Partition, OffsetRange>& ranges, const RecordTest& test,
                                  const WorkerOptions& options) {
  kafka::Offsets found;
  for (const auto& [partition, range] : ranges) found[partition] = range.to;
  const auto is_empty = [](const auto& entry) { return entry.second.from >= entry.second.to; };
  if (std::ranges::all_of(ranges, is_empty)) return found;

  Wakeup wakeup;
  kafka::Client consumer(RD_KAFKA_CONSUMER, control_consumer_config(options));
  kafka::Queue queue(consumer, wakeup);
  std::map<std::pair<const rd_kafka_topic_t*, int>, Scan> scans;
  for (const auto& entry : ranges) {
    const auto& [partition, range] = entry;
    if (is_empty(entry)) continue;
    if (scans.empty() || !scans.contains({consumer.topic(partition.topic), partition.index - 1}))
      consumer.look_up(partition.topic, kRequestTimeoutMs);
    scans.try_emplace({consumer.topic(partition.topic), partition.index}, consumer, queue, partition, range);
  }
  for (Millis moved_at = steady_clock_ms(); !scans.empty();) {
    if (!queue.has_more()) wakeup.wait(kLongestSleepMs);
    std::vector<kafka::Message> batch;
    queue.take(kRecordsAtOnce, batch);
    for (const kafka::Message& message : batch) {
      const auto scan = scans.find({message.topic(), message.partition()});
      if (scan == scans.end() || !ends_at(scan->second, message, test)) continue;
      found[scan->second.partition] = std::min(message.offset(), scan->second.end);
      scans.erase(scan);
    }
    // Transaction markers at the end of a range come as no message.
    std::erase_if(scans, [](const auto& scan) { return scan.second.reader.position() >= scan.second.end; });
    if (!batch.empty()) moved_at = steady_clock_ms();
    if (!scans.empty() && steady_clock_ms() - moved_at > kRequestTimeoutMs)
      throw kafka::Error(kafka::kTimedOut, "read topic " + scans.begin()->second.partition.topic);
  }
  return found;
}

}  // namespace millrace::runtime
