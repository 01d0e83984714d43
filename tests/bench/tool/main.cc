// The parts of the benchmarks that Python is too slow for. tests/bench/tool.py calls it, and describes each command.

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <thread>

#include "common/base/murmur2.h"
#include "common/kafka/producer.h"
#include "tests/bench/tool/datasets.h"
#include "tests/bench/tool/topics.h"
#include "tests/bench/tool/wire_loop.h"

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

kafka::Config producer_config(const Arguments& arguments, Millis linger_ms) {
  return {{"bootstrap.servers", arguments.text("bootstrap")},
          {"enable.idempotence", "true"},
          {"compression.type", "lz4"},
          {"linger.ms", std::to_string(linger_ms)},
          {"batch.size", "131072"},
          {"queue.buffering.max.kbytes", "65536"}};
}

void write(const Arguments& arguments) {
  constexpr Millis kLongAgo = 1'700'000'040'000;
  const bool live = arguments.number("live") != 0;
  const Topic prefix = arguments.topic();
  kafka::Producer producer(producer_config(arguments, live ? 5 : 100), kTimeoutMs);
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

void copy(const Arguments& arguments) {
  run_wire_loop(arguments.topic(), arguments.text("output"), arguments.text("group"), arguments.number("commit_ms"));
}

void digest(const Arguments& arguments) {
  const Topic topic = arguments.topic();
  const bool is_table = arguments.number("table") != 0;
  const std::hash<std::string_view> hash;
  absl::flat_hash_map<std::uint64_t, std::uint64_t> table;
  std::uint64_t records = 0;
  std::uint64_t rows = 0;
  std::uint64_t sum = 0;
  std::string row;
  TopicReader reader(topic);
  for (std::set<int> ended; std::ssize(ended) < topic.partitions;) {
    for (const kafka::Message& message : reader.next_batch(100)) {
      if (message.is_end()) {
        ended.insert(message.partition());
        continue;
      }
      ++records;
      const std::string_view key = message.key().value_or("");
      const NullableBytes value = message.value();
      const std::uint64_t row_hash = value ? hash(row.assign(key).append(1, '\n').append(*value)) : 0;
      if (is_table && value) {
        table[hash(key)] = row_hash;
      } else if (is_table) {
        table.erase(hash(key));
      } else if (value) {
        ++rows;
        sum += row_hash;
      }
    }
  }
  for (const auto& [key_hash, row_hash] : table) sum += row_hash;
  fmt::print("{} {} {}\n", records, rows + table.size(), sum);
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
