// The parts of the benchmarks that Python is too slow for. tests/bench/tool.py calls it, and describes each command.

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <set>
#include <thread>

#include "common/base/murmur2.h"
#include "common/kafka/producer.h"
#include "tests/bench/tool/datasets.h"
#include "tests/bench/tool/topics.h"

namespace millrace::bench {
namespace {

class Arguments {
 public:
  explicit Arguments(std::span<char*> words) {
    for (const std::string_view word : words) {
      const std::size_t equals = word.find('=');
      values_.emplace(word.substr(0, equals), word.substr(equals + 1));
    }
  }
  [[nodiscard]] const std::string& text(const std::string& name) const {
    if (!values_.contains(name)) throw std::invalid_argument(name + "=... is missing");
    return values_.at(name);
  }
  [[nodiscard]] std::int64_t number(const std::string& name) const { return std::stoll(text(name)); }
  [[nodiscard]] Topic topic() const {
    return {text("bootstrap"), text("topic"), static_cast<int>(number("partitions"))};
  }

 private:
  std::map<std::string, std::string> values_;
};

kafka::Config producer_config(const Arguments& arguments, Millis linger_ms, int batch_bytes) {
  return {{"bootstrap.servers", arguments.text("bootstrap")},
          {"enable.idempotence", "true"},
          {"compression.type", "lz4"},
          {"linger.ms", std::to_string(linger_ms)},
          {"batch.size", std::to_string(batch_bytes)},
          {"queue.buffering.max.kbytes", "65536"}};
}

void write(const Arguments& arguments) {
  constexpr Millis kLongAgo = 1'700'000'040'000;
  const bool live = arguments.number("live") != 0;
  const Topic prefix = arguments.topic();
  kafka::Producer producer(producer_config(arguments, live ? 5 : 100, 128 << 10), kTimeoutMs);
  std::map<std::string, rd_kafka_topic_t*, std::less<>> topics;
  const Shape shape{arguments.number("records"), arguments.number("keys"),
                    static_cast<std::size_t>(arguments.number("padding")), live ? wall_clock_ms() : kLongAgo,
                    arguments.number("per_second")};
  std::int64_t written = 0;
  generate(arguments.text("dataset"), shape, [&](auto topic, auto key, auto value, Millis time) {
    if (!topics.contains(topic)) {
      const std::string name = prefix.name + std::string(topic);
      producer.client().look_up(name, kTimeoutMs);
      topics.emplace(topic, producer.client().topic(name));
    }
    if (live) std::this_thread::sleep_for(std::chrono::milliseconds(time - wall_clock_ms()));
    producer.send({topics.find(topic)->second, kafka::partition_for(key, prefix.partitions), key, value, time});
    if (++written % 1000 == 0) producer.poll();
  });
  producer.flush();
}

// Tuned as a worker is.
void copy(const Arguments& arguments) {
  const Topic input = arguments.topic();
  TopicReader reader(input);
  kafka::Config config = producer_config(arguments, 30, 512 << 10);
  config["transactional.id"] = arguments.text("group");
  config["retry.backoff.ms"] = "10";
  config["batch.num.messages"] = "2000";
  kafka::Producer producer(config, kTimeoutMs);
  producer.client().look_up(arguments.text("output"), kTimeoutMs);
  rd_kafka_topic_t* const output = producer.client().topic(arguments.text("output"));
  kafka::Producer::init_transactions(std::array{&producer});

  const Millis interval_ms = arguments.number("commit_ms");
  std::vector<std::int64_t> reached(static_cast<std::size_t>(input.partitions));
  for (;;) {
    for (const Millis due = steady_clock_ms() + interval_ms; steady_clock_ms() < due;) {
      const std::span<const kafka::Message> batch = reader.next_batch(10);
      for (const kafka::Message& message : batch) {
        if (&batch.back() - &message >= 3) (&message + 3)->prefetch();
        if (message.is_end()) continue;
        producer.send({output, message.partition(), message.key(), message.value(), message.timestamp()});
        reached[static_cast<std::size_t>(message.partition())] = message.next_offset();
      }
    }
    if (!producer.in_transaction()) continue;
    kafka::CommittedOffsets offsets;
    for (int index = 0; index < input.partitions; ++index) {
      offsets[{input.name, index}] = {reached[static_cast<std::size_t>(index)]};
    }
    producer.send_offsets(arguments.text("group"), offsets);
    producer.commit();
  }
}

void digest(const Arguments& arguments) {
  const Topic topic = arguments.topic();
  const bool is_table = arguments.number("table") != 0;
  const std::hash<std::string_view> hash;
  absl::flat_hash_map<std::uint64_t, std::uint64_t> rows;
  std::uint64_t records = 0;
  std::string row;
  TopicReader reader(topic);
  for (std::set<int> ended; std::ssize(ended) < topic.partitions;) {
    for (const kafka::Message& message : reader.next_batch(100)) {
      if (message.is_end()) {
        ended.insert(message.partition());
        continue;
      }
      ++records;
      const std::uint64_t id = is_table ? hash(message.key().value_or("")) : records;
      if (const NullableBytes value = message.value()) {
        rows[id] = hash(row.assign(message.key().value_or("")).append(1, '\n').append(*value));
      } else {
        rows.erase(id);
      }
    }
  }
  std::uint64_t sum = 0;
  for (const auto& [id, row_hash] : rows) sum += row_hash;
  fmt::print("{} {} {}\n", records, rows.size(), sum);
}

void watch(const Arguments& arguments) {
  const Millis from = arguments.number("from_ms");
  const Millis until = arguments.number("until_ms");
  const Topic topic = arguments.topic();
  TopicReader reader(topic);
  std::vector<Millis> delays;
  // It reads on until every partition has passed the span, so that the slowest results count too.
  for (std::set<int> past; std::ssize(past) < topic.partitions;) {
    const std::span<const kafka::Message> batch = reader.next_batch(100);
    const Millis now = wall_clock_ms();
    for (const kafka::Message& message : batch) {
      if (message.is_end() || message.timestamp() < from) continue;
      if (message.timestamp() < until) {
        delays.push_back(now - message.timestamp());
      } else {
        past.insert(message.partition());
      }
    }
  }
  std::sort(delays.begin(), delays.end());
  fmt::print("{} {} {}\n", delays.size(), delays.at(delays.size() / 2), delays.at(delays.size() * 99 / 100));
}

}  // namespace
}  // namespace millrace::bench

int main(int argc, char** argv) try {
  namespace bench = millrace::bench;
  const std::map<std::string, void (*)(const bench::Arguments&)> commands{
      {"write", bench::write}, {"copy", bench::copy}, {"digest", bench::digest}, {"watch", bench::watch}};
  if (argc < 2 || !commands.contains(argv[1])) throw std::invalid_argument("give write, copy, digest or watch");
  commands.at(argv[1])(bench::Arguments({argv + 2, argv + argc}));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
