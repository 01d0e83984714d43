// An update that waits for the flush keeps the headers of its last record, which must count towards a commit.
#include <gtest/gtest.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "worker/engine/engine.h"
#include "worker/plan/builder.h"
#include "worker/plan/graph.h"

namespace millrace::topology {
namespace {

constexpr std::size_t kHeaderBytes = 100'000;

class HeldHeaders : public testing::Test, public Output, public HeaderSource {
 protected:
  void start(const std::optional<Windows>& windows) {
    Builder builder;
    const Grouped keys = builder.stream({"in", "stream"}, {{"in"}}).group_by_key({"in", "groupByKey"});
    (windows ? keys.window({"in", "window"}, *windows) : keys)
        .count({"in", "count"}, {})
        .to_stream({"in", "toStream"})
        .to({"in", "to"}, {"out"});
    graph_ = builder.build({"app"});
    const TaskWiring& task = graph_->for_workers().tasks.front();
    state_ = state::TaskState::in_memory(task.subtopology.stores);
    plan_.emplace(lower(graph_->for_workers()));
    engine.emplace(*plan_, task, TaskSetup{.state = state_.get(), .output = this, .merge_updates = true}, 1000);
  }

  // The record has a header that is full of `letter`, unless that is 0.
  void pipe(const std::string& key, Millis timestamp, char letter) {
    text_.assign(kHeaderBytes, letter);
    header_ = {"large", text_};
    engine->process(0, {.key = key, .value = "1", .timestamp = timestamp, .headers = letter == 0 ? nullptr : this});
  }

  std::string letters;           // One for each result: that of its header, or a dash.
  std::set<const char*> copies;  // Where the results' headers were.

 private:
  std::span<const HeaderView> headers() override { return {&header_, 1}; }
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return 1; }
  void send(std::size_t /*output*/, const OutputRecord& record) override {
    letters += '-';
    for (const HeaderView& header : record.headers) {
      if (header.name != "large") continue;
      letters.back() = header.value.value_or("?").front();
      copies.insert(header.value.value_or("").data());
    }
  }

  std::string text_;
  HeaderView header_;
  std::shared_ptr<const Graph> graph_;
  std::optional<LoweredPlan> plan_;
  std::unique_ptr<state::TaskState> state_;

 protected:
  std::optional<Engine> engine;  // It goes first.
};

TEST_F(HeldHeaders, CountOnceForEachKey) {
  start(std::nullopt);
  for (const char letter : {'a', 'b', 'c'}) {
    for (int key = 0; key < 5; ++key) pipe(std::to_string(key), 1, letter);
  }
  EXPECT_EQ(engine->held_bytes() / kHeaderBytes, 5U);
  engine->flush();
  EXPECT_EQ(letters, "ccccc");
}

TEST_F(HeldHeaders, AreSharedByTheWindowsOfARecord) {
  start(Windows{.size = 40, .advance = 10});
  pipe("k", 100, 'a');
  EXPECT_EQ(engine->held_bytes() / kHeaderBytes, 1U);
  pipe("k", 110, 'b');
  pipe("k", 120, 0);
  pipe("k", 130, 'c');
  engine->flush();
  EXPECT_EQ(letters, "ab-cccc");
  EXPECT_EQ(copies.size(), 3U);
}

TEST_F(HeldHeaders, AreSharedByTheWindowsOfAPane) {
  start(Windows{.size = 40, .advance = 10});
  for (const char letter : {'\0', 'a', 'b'}) pipe("k", 100, letter);
  EXPECT_EQ(engine->held_bytes() / kHeaderBytes, 1U);
  for (const char letter : {'\0', 'c'}) pipe("k", 110, letter);
  engine->flush();
  EXPECT_EQ(letters, "bcccc");
  EXPECT_EQ(copies.size(), 2U);
}

TEST_F(HeldHeaders, AreSharedBySlidingWindows) {
  start(Windows{.kind = WindowKind::kSliding, .size = 100});
  for (Millis time = 1000; time < 1010; ++time) pipe("k", time, 0);
  pipe("k", 1010, 'a');
  EXPECT_EQ(engine->held_bytes() / kHeaderBytes, 1U);
  engine->flush();
  EXPECT_TRUE(letters.ends_with("aaaaaaaaaa")) << letters;
  EXPECT_EQ(copies.size(), 1U);
}

}  // namespace
}  // namespace millrace::topology
