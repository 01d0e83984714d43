// Which sources are repartitioned, and when a task stops for keys that would not meet.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "common/api/compatibility.h"
#include "tests/fakes/manifest.h"
#include "worker/assignment/control_record.h"
#include "worker/engine/executable.h"
#include "worker/engine/partitioners.h"
#include "worker/engine/payload.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/group/admission_rules.h"

namespace millrace::topology {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;
using GraphPtr = std::shared_ptr<const Graph>;

constexpr int kPartitions = 4;
constexpr int kOurs = 1;

// A table `t`, and a stream `s` that joins it after `steps`.
GraphPtr joined(const std::string& table, const std::string& steps, const std::string& stream = "") {
  return fakes::compile_flows("[{name: t, table: {topic: rows, store: rows" + table +
                              "}}, {name: s, stream: {topic: in" + stream + "}, steps: [" + steps +
                              "{join: {with: t, value: right}}, {to: {topic: out}}]}]");
}
const std::string kRekey = "{selectKey: value.to}, ";

GraphPtr counted(const std::string& source = "") {
  return fakes::compile_flows("[{name: t, stream: {topic: rows" + source + "}, steps: [{count: {store: rows}}]}]");
}

std::vector<std::string> repartitioned(const GraphPtr& graph) {
  std::vector<std::string> flows;
  for (const Node& node : graph->nodes()) {
    const auto* read = node.as<steps::ReadTopics>();
    if (read != nullptr && read->repartitioned) flows.push_back(node.at.flow);
  }
  return flows;
}

TEST(Sources, AreRepartitionedByDefaultWhereJsonKeysMeetTheApps) {
  EXPECT_THAT(repartitioned(joined(", key: json", kRekey)), ElementsAre("t"));
  EXPECT_THAT(repartitioned(joined(", key: json, repartition: false", kRekey)), IsEmpty());
  EXPECT_THAT(repartitioned(joined("", kRekey)), IsEmpty());
  EXPECT_THAT(repartitioned(joined(", repartition: true", kRekey)), ElementsAre("t"));
  EXPECT_THAT(repartitioned(joined(", key: json", "", ", key: json")), IsEmpty());
  EXPECT_THAT(repartitioned(joined(", key: json, repartition: true", "", ", key: json")), ElementsAre("t", "s"));
  EXPECT_THAT(repartitioned(counted(", key: json")), IsEmpty());
  EXPECT_THAT(repartitioned(counted(", envelope: debezium")), ElementsAre("t"));
  EXPECT_THAT(repartitioned(fakes::compile_flows(R"([{name: right, table: {topic: a, key: json}}, {name: left,
      table: {topic: b, key: json}, steps: [{join: {with: right, foreignKey: value.to, value: right}}]}])")),
              ElementsAre("right"));
}

assignment::AppRecord started(const GraphPtr& graph, assignment::AppRecord record = {}) {
  const Layout& layout = graph->layout();
  record = runtime::with_version(runtime::with_key_forms(record, layout), description_of(layout, "app"), {});
  assignment::ControlState read;
  const assignment::ControlRecord written = assignment::app_record(record);
  assignment::apply_record(written.key, written.value, read);
  return *read.app;
}

GraphPtr going_on(const GraphPtr& graph, const assignment::AppRecord& record) {
  return graph->continuing(runtime::key_history(record, {}));
}

TEST(Sources, KeepTheirChoiceUntilAReset) {
  const GraphPtr with_join = joined(", key: json", kRekey);
  const GraphPtr alone = fakes::compile_flows("[{name: t, table: {topic: rows, store: rows, key: json}}]");
  EXPECT_THAT(repartitioned(going_on(with_join, started(alone))), IsEmpty());
  EXPECT_THAT(repartitioned(going_on(alone, started(with_join))), ElementsAre("t"));
  EXPECT_THAT(repartitioned(going_on(with_join, started(with_join))), ElementsAre("t"));
  EXPECT_THAT(repartitioned(going_on(with_join, {})), ElementsAre("t"));
  // The operator knows no history, and must let both changes through.
  const auto one = description_of(alone->layout(), "app");
  const auto other = description_of(with_join->layout(), "app");
  EXPECT_EQ(api::why_incompatible(one, other), std::nullopt);
  EXPECT_EQ(api::why_incompatible(other, one), std::nullopt);
}

TEST(Stores, OfAnEarlierVersionKeepTheirSpellingAndNewOnesDoNot) {
  const std::string old = "{name: f, stream: {topic: in}, steps: [{groupBy: value}, {count: {store: old}}]}";
  const std::string added = "{name: g, stream: {topic: more}, steps: [{groupBy: value}, {count: {store: new}}]}";
  const assignment::AppRecord released{.description =
                                           description_of(fakes::compile_flows("[" + old + "]")->layout(), "app")};
  const GraphPtr fresh = fakes::compile_flows("[" + old + ", " + added + "]");
  EXPECT_THROW(started(fresh, released), runtime::TryAgain);

  const GraphPtr graph = going_on(fresh, started(going_on(fresh, released), released));
  const auto stored = [&](const char* store) {
    std::string scratch;
    const Value key = Value::json(R"({"b": 1, "a": 2})");
    return std::string(*serde::encode(*graph->store(store)->key_format, key, scratch));
  };
  EXPECT_EQ(stored("old"), R"({"b": 1, "a": 2})");
  EXPECT_EQ(stored("new"), R"({"a":2,"b":1})");
}

TEST(Stores, ThatKeepTheirSpellingCannotTakeRespeltKeys) {
  EXPECT_THAT(
      [] {
        static_cast<void>(joined(", key: json, repartition: true", kRekey)->continuing({.spelt_stores = {"rows"}}));
      },
      ThrowsMessage<BuildError>(HasSubstr("millrace reset")));
  EXPECT_THAT(repartitioned(joined(", key: json", kRekey)->continuing({.spelt_stores = {"rows"}})), IsEmpty());
}

// The task that has the store `rows`.
class Task final : public Output {
 public:
  explicit Task(const GraphPtr& graph, int partitions = kPartitions)
      : topology_(executable(graph)), count_(partitions) {
    while (part().stores.empty()) ++index_;
    state_ = state::TaskState::in_memory(part().stores);
    start("");
  }

  void process(const std::string& topic, const std::string& key) {
    const auto input =
        std::ranges::find_if(part().inputs, [&](const InputTopic& each) { return each.topic.ends_with(topic); });
    std::string value = "1";
    if (input->repartition) encode_payload({.value = Value::integer(1)}, value);
    engine_->process(static_cast<std::size_t>(input - part().inputs.begin()), {key, value, 1, offset_++});
  }

  void restart(int partitions = 0, bool keeps_progress = true) {
    engine_->flush();
    state_->apply({});
    if (partitions > 0) count_ = partitions;
    start(keeps_progress ? encode_progress(engine_->progress()) : "");
  }

  void send(std::size_t /*output*/, const OutputRecord& /*record*/) override {}
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return count_; }

 private:
  [[nodiscard]] const Subtopology& part() const { return topology_->layout().subtopologies.at(index_); }
  void start(const std::string& progress) {
    const std::vector<int> counts(part().inputs.size(), count_);
    engine_.reset();
    engine_ = topology_->make_engine({.subtopology = index_,
                                      .partition = count_ > 1 ? kOurs : 0,
                                      .state = state_.get(),
                                      .output = this,
                                      .progress = progress,
                                      .wall_clock = 1,
                                      .input_partitions = counts});
  }

  std::shared_ptr<const Topology> topology_;
  int count_;
  std::size_t index_ = 0;
  std::unique_ptr<state::TaskState> state_;
  std::unique_ptr<TaskEngine> engine_;
  std::int64_t offset_ = 0;
};

// Keys that just those partitioners put in our partition. `#` in the pattern stands for a number.
std::vector<std::string> keys_by(Partitioners just, std::size_t count = 1, const std::string& pattern = "k#") {
  std::vector<std::string> keys;
  for (int number = 0; keys.size() < count; ++number) {
    const std::string key = std::string(pattern).replace(pattern.find('#'), 1, std::to_string(number));
    if (partitioners_of(key, kOurs, kPartitions, kAllPartitioners) == just) keys.push_back(key);
  }
  return keys;
}

auto stops_with(const std::string& words) { return ThrowsMessage<KeysMisplaced>(HasSubstr(words)); }

TEST(Partitioners, HashAsTheirClientsDo) {
  // The published check values: CRC32 0xcbf43926 of "123456789", and FNV-1a 0xbf9cf968 of "foobar", which is negative.
  EXPECT_EQ(partitioners_of("123456789", 0xcbf43926U % 1000, 1000, kAllPartitioners), kCrc32);
  EXPECT_EQ(partitioners_of("foobar", (0x100000000 - 0xbf9cf968) % 1000, 1000, kAllPartitioners), kFnv1a);
}

TEST(KeyChecks, AKeyThatMeetsTheAppsMustBeWhereMurmur2PutsIt) {
  Task task(joined("", kRekey));
  task.process("rows", keys_by(kMurmur2).front());
  const std::string key = keys_by(kCrc32).front();
  EXPECT_THAT(
      [&] { task.process("rows", key); },
      ThrowsMessage<KeysMisplaced>(AllOf(HasSubstr("flow t"), HasSubstr("topic rows, partition 1, offset 1"),
                                         HasSubstr(key), HasSubstr("CRC32"), HasSubstr("`repartition: true`"))));
}

TEST(KeyChecks, AJsonKeyThatMeetsTheAppsGoesByItsCanonicalForm) {
  Task task(joined(", key: json, repartition: false", kRekey));
  task.process("rows", " " + keys_by(kMurmur2, 1, R"({"id":#})").front());
  EXPECT_THAT([&] { task.process("rows", " " + keys_by(0, 1, R"({"id":#})").front()); }, stops_with("spells it"));
}

TEST(KeyChecks, TopicsThatMeetMayShareAnyKnownPartitioner) {
  for (const Partitioners shared : {kMurmur2, kCrc32, kFnv1a}) {
    Task task(joined("", ""));
    for (const std::string& key : keys_by(shared, 5)) task.process("in", key);
    task.restart();
    task.process("rows", keys_by(kAllPartitioners).front());
    task.restart();
    EXPECT_THAT([&] { task.process("rows", keys_by(kAllPartitioners & ~shared).front()); },
                stops_with("other keys here"));
  }
}

TEST(KeyChecks, JsonKeysOfTopicsThatMeetMustBeSpeltAlike) {
  const std::string spaced = R"({"a": #, "b": "x"})";
  for (const std::string& other : {std::string(R"({"a":#,"b":"x"})"), std::string(R"({"b": "x", "a": #})"),
                                   std::string(R"({"a": #.0, "b": "x"})"), std::string("\0\0\0\0\1", 5) + spaced}) {
    Task task(joined(", key: json", "", ", key: json"));
    for (const std::string& key : keys_by(kMurmur2, 3, spaced)) task.process("rows", key);
    task.restart();
    task.process("in", keys_by(kMurmur2, 1, R"({"a": 1#, "b": "other"})").front());
    EXPECT_THAT([&] { task.process("in", keys_by(kMurmur2, 1, other).front()); }, stops_with("is not spelt as"))
        << other;
  }
}

TEST(KeyChecks, ALoneTopicMayHaveAnyPartitionerButNotTwo) {
  Task own(counted());
  for (int number = 0; number < 500; ++number) own.process("rows", std::to_string(number));

  Task changed(counted());
  for (const std::string& key : keys_by(kCrc32, 30)) changed.process("rows", key);
  changed.restart();
  for (const std::string& heartbeat : keys_by(kMurmur2, 2)) {
    for (int beat = 0; beat < 5; ++beat) changed.process("rows", heartbeat);
  }
  EXPECT_THAT([&] { changed.process("rows", keys_by(kMurmur2, 3).back()); }, stops_with("other keys here by CRC32"));

  Task mixed(counted());
  const auto feed = [&] {
    for (std::size_t count = 1; count < 20; ++count) {
      for (const Partitioners each : {kMurmur2, kCrc32}) mixed.process("rows", keys_by(each, count).back());
    }
  };
  EXPECT_THAT(feed, stops_with("different partitions"));
}

TEST(KeyChecks, RowsThatWereStoredUncheckedAreCheckedAtTheStart) {
  Task task(joined("", kRekey), 1);
  task.process("rows", keys_by(kCrc32).front());
  EXPECT_THAT([&] { task.restart(kPartitions); }, stops_with("store rows"));
}

TEST(KeyChecks, AStoreThatKeepsSpellingsStopsForAKeyThatWouldMissItsRow) {
  Task task(joined(", key: json", kRekey)->continuing({.spelt_stores = {"rows"}}), 1);
  task.process("rows", R"({"b": 1, "a": 2})");
  task.restart(0, /*keeps_progress=*/false);
  task.process("repartition", R"({"b": 3, "a": 4})");
  EXPECT_THAT([&] { task.process("repartition", R"({"b":1,"a":2})"); }, stops_with("is not spelt as"));
}

TEST(GlobalTables, KeepTheLaterRowOfAKeyWhoseSpellingsLieInTwoPartitions) {
  const auto app = executable(fakes::compile_flows("[{name: g, globalTable: {topic: rows, key: json}}]"));
  const auto loader = app->make_loader(0, nullptr);
  EXPECT_EQ(loader->convert(0, {R"({"id": 1})", std::nullopt, 20})->key, R"({"id":1})");
  EXPECT_FALSE(loader->convert(1, {R"({"id":1})", "1", 10}));
  EXPECT_TRUE(loader->convert(0, {R"({"id": 1})", "2", 15})) << "within a partition, the offset decides";
  EXPECT_TRUE(loader->convert(1, {R"({"id":1})", "3", 30}));
}

TEST(Payload, CarriesOriginsAndKeysAndStaysReadableToTheFirstVersionWhereItCan) {
  const RecordOrigin sent{0xfedcba98, 7, std::int64_t{1} << 40};
  const Value key = Value::timestamp({5, 0});
  for (const Value& old_value : {Value(), Value::integer(1)}) {
    for (const Value& typed : {Value(), key}) {
      std::string bytes;
      encode_payload({.value = Value::integer(2), .old_value = old_value, .only_deletes = true}, bytes,
                     {.origin = &sent, .key = typed});
      EXPECT_EQ(bytes[0], old_value.is_null() ? 1 : 3);
      Record record;
      RecordOrigin origin;
      decode_payload(bytes, record, origin);
      EXPECT_TRUE(record.origin != nullptr && *record.origin == sent && record.only_deletes);
      EXPECT_TRUE(record.key == typed && record.old_value == old_value && record.value == Value::integer(2));
      for (std::size_t size = 0; size < bytes.size(); ++size) {
        EXPECT_THROW(decode_payload(std::string_view(bytes).substr(0, size), record, origin), expr::ValueError);
      }
      if (!old_value.is_null()) continue;
      // A reader that knows only the first four flags finds the value all the same.
      bytes[1] = static_cast<char>(bytes[1] & 15);
      decode_payload(bytes, record, origin);
      EXPECT_TRUE(record.value == Value::integer(2));
    }
  }
}

}  // namespace
}  // namespace millrace::topology
