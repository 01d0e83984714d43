// Filling a new store, on the real data path.
#include <map>

#include "tests/unit/runtime/memory_app.h"

namespace millrace::runtime {
namespace {

class Filling : public MemoryApp {
 protected:
  static constexpr int kRows = 4500;

  static std::string flows(const std::string& join) {
    return "[{name: f, table: {topic: in, store: a}, steps: [{join: {with: g, type: outer, value: \"'x'\"" + join +
           "]}, {name: g, table: {topic: more, store: b}}]";
  }

  explicit Filling(const std::string& store = "j")
      : MemoryApp(flows(", store: " + store + "}}, {to: {topic: copies}}")) {
    options.commit_interval_ms = 1;
  }

  // Two thirds of the keys are in each table.
  void run_first_version(Host*& host) {
    topology = topology::executable(fakes::compile_flows(flows("}}")));
    for (int row = 0; row < kRows; ++row) {
      if (row % 3 != 0) broker.append({"in", 0}, {std::to_string(row), "1", 1000});
      if (row % 3 != 1) broker.append({"more", 0}, {std::to_string(row), "1", 1000});
    }
    assign(*(host = &add_host()));
    ASSERT_TRUE(
        time.run_until([&] { return has_read("in") && has_read("more") && !host->worker->blocked(); }, kPatienceMs));
  }

  bool has_read(const std::string& topic) {
    const kafka::CommittedOffsets offsets = broker.committed_offsets("", {{topic, 0}}, false);
    return !offsets.empty() && offsets.begin()->second.offset == broker.log({topic, 0}).high_watermark();
  }
};

TEST_F(Filling, SendsEachRowOnceHoweverOftenItIsInterrupted) {
  Host* host = nullptr;
  run_first_version(host);
  kill(*host);
  fence(unfenced);
  topology = topology::executable(graph->continuing({.fills = {{"j", "first"}}}));
  memory.write_buffers = 1;  // So that each slice is committed by itself.
  assign(start(*host));
  int interruptions = 0;
  for (std::size_t before = 0; copies() < kRows; before = copies()) {
    ASSERT_TRUE(time.run_until([&] { return copies() > before && !host->worker->blocked(); }, kPatienceMs));
    kill(*host);
    fence(unfenced);
    if (++interruptions % 2 == 0) host = &hosts.emplace_back();  // With an empty disk.
    assign(start(*host));
  }
  broker.append({"in", 0}, {"new", "1", 2000});
  ASSERT_TRUE(time.run_until([&] { return has_read("in") && !broker.has_open_transactions(); }, kPatienceMs));

  std::map<std::string, int> sent;
  for (const fakes::StoredRecord* record : broker.committed_records(kCopies)) ++sent[*record->key];
  EXPECT_EQ(sent.size(), kRows + 1);
  EXPECT_EQ(copies(), kRows + 1);
  EXPECT_GE(interruptions, 3);
}

class FillingWithTtl : public Filling {
 protected:
  FillingWithTtl() : Filling("{name: j, ttl: 1000h, history: 1h}") {}
};

TEST_F(FillingWithTtl, GoesOnUnderTheVersionThatAddsIt) {
  Host* host = nullptr;
  run_first_version(host);
  kill(*host);
  fence(unfenced);
  topology = topology::executable(graph->continuing({.fills = {{"j", "first"}}}));
  assign(start(*host));
  broker.append({"in", 0}, {"new", "1", 2000});
  ASSERT_TRUE(time.run_until([&] { return has_read("in") && !broker.has_open_transactions(); }, kPatienceMs));
  EXPECT_EQ(copies(), kRows + 1);
}

}  // namespace
}  // namespace millrace::runtime
