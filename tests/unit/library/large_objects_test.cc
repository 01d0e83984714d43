// Users' objects in a task whose changelogs take only so much.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "worker/engine/executable.h"
#include "worker/frontend/dsl/access.h"

namespace {

// Small in memory, however long it is when written.
struct Dashes {
  std::size_t count = 0;
};

int encodings = 0;

}  // namespace

template <>
struct millrace::Serde<Dashes> {
  static constexpr Format kFormat = Format::kString;
  static std::string encode(const Dashes& dashes) {
    ++encodings;
    if (dashes.count == 13) throw std::runtime_error("unlucky");
    return std::string(dashes.count, '-');
  }
  static Dashes decode(std::string_view bytes) { return {bytes.size()}; }
};

namespace millrace {
namespace {

using testing::ElementsAre;

constexpr std::size_t kMostBytes = 1000;

class Task final : topology::Output, state::ChangelogWriter {
 public:
  explicit Task(const Topology& topology)
      : topology_(topology::executable(
            detail::Access::build(topology, {"app", {topology::ErrorAction::kDeadLetter, "dlq"}}))),
        state_(state::TaskState::in_memory(shape().stores)),
        engine_(topology_->make_engine({.state = state_.get(), .output = this, .merge_updates = true})) {}

  void take_and_commit(std::initializer_list<const char*> values) {
    for (const char* value : values) engine_->process(0, {"key", value, 1});
    engine_->flush();
    state_->write_changelogs(*this);
    state_->apply({});
  }

  std::vector<std::string> dead_letters;
  std::vector<std::size_t> result_sizes;

 private:
  [[nodiscard]] const topology::Subtopology& shape() const { return topology_->layout().subtopologies.front(); }
  void send(std::size_t output, const topology::OutputRecord& record) override {
    if (shape().outputs[output] == "dlq") {
      dead_letters.emplace_back(*record.value);
    } else {
      result_sizes.push_back(record.value->size());
    }
  }
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return 1; }
  [[nodiscard]] std::size_t max_entry_bytes(std::size_t /*store*/) const override { return kMostBytes; }
  void write(std::size_t /*store*/, const state::ChangelogRecord& record) override {
    EXPECT_LE(record.key.size() + record.value.value_or("").size(), kMostBytes);
  }

  std::shared_ptr<const topology::Topology> topology_;
  std::unique_ptr<state::TaskState> state_;
  std::unique_ptr<topology::TaskEngine> engine_;
};

Dashes plus(Dashes dashes, const std::string& more) { return {dashes.count + std::stoul(more)}; }

Stream<std::string, std::string> input(Topology& topology) {
  return topology.stream<std::string, std::string>("main", {{"in"}});
}

TEST(LargeObjects, AnAggregateRefusesTheRecordThatItCouldNotWrite) {
  for (const bool plain_values : {false, true}) {
    Topology topology;
    input(topology).group_by_key().aggregate(Dashes{}, plus, {.plain_values = plain_values}).to_stream().to("out");
    Task task(topology);
    task.take_and_commit({"1", "5000", "12", "1"});
    task.take_and_commit({"900", "200", "3"});
    EXPECT_THAT(task.dead_letters, ElementsAre("5000", "12", "200"));
    EXPECT_THAT(task.result_sizes, ElementsAre(2, 905));
  }
}

TEST(LargeObjects, AreEncodedOnceForTheirStoreTheirChangelogAndTheirSink) {
  Topology topology;
  input(topology)
      .map_values([](const std::string& count) { return plus({}, count); })
      .to_table({.name = "rows"})
      .to_stream()
      .to("out");
  Task task(topology);
  encodings = 0;
  for (int commit = 0; commit < 10; ++commit) task.take_and_commit({"5"});
  EXPECT_LE(encodings, 11) << "one more for a sample of their weight";
  task.take_and_commit({"5000"});
  EXPECT_THAT(task.dead_letters, ElementsAre("5000"));
}

class Keeper final : public Processor<std::string, std::string, std::string, Dashes> {
 public:
  explicit Keeper(Context context) : context_(context) {}
  void process(Record<std::string, std::string> record) override {
    const auto kept = context_.key_value_store<std::string, Dashes>("kept");
    const Dashes dashes = plus(kept.get(*record.key).value_or(Dashes{}), *record.value);
    kept.put(*record.key, dashes);
    context_.forward({record.key, dashes, record.timestamp});
  }

 private:
  Context context_;
};

TEST(LargeObjects, AProcessorsPutThrowsForOne) {
  Topology topology;
  input(topology).process<Keeper>({.stores = {Store::key_value<std::string, Dashes>({"kept"})}}).to("out");
  Task task(topology);
  task.take_and_commit({"1", "5000", "2"});
  EXPECT_THAT(task.dead_letters, ElementsAre("5000"));
  EXPECT_THAT(task.result_sizes, ElementsAre(1, 3));
}

}  // namespace
}  // namespace millrace
