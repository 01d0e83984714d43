// The engine as a worker drives it. What flows compute is tested through `millrace run` and the library.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <limits>
#include <new>
#include <random>

#include "common/base/murmur2.h"
#include "worker/engine/executable.h"
#include "worker/engine/payload.h"
#include "worker/engine/progress.h"
#include "worker/engine/source_reader.h"
#include "worker/engine/timers.h"
#include "worker/engine/user_context.h"
#include "worker/expr/expression.h"
#include "worker/plan/builder.h"
#include "worker/plan/graph.h"

namespace {
thread_local std::size_t allocations = 0;
}

void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace millrace::topology {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr Millis kNow = 1'700'000'000'000;
constexpr int kPartitions = 12;

Origin at(const char* kind) { return {"main", kind}; }

Function cel(const char* source) {
  return [expression = expr::Expression::compile(source, {"key", "value"})](const Record& record) {
    return expression.evaluate({&record.key, &record.value});
  };
}

Windows tumbling(Millis size) { return {.size = size, .advance = size}; }

struct Sent {
  std::string topic;
  std::string key;
  std::string value;
  std::map<std::string, std::string> headers;
  std::optional<int> partition;
};

// Partition 3 of the first sub-topology.
class Task final : public Output {
 public:
  explicit Task(const Builder& builder, AppOptions options = {"app"}) : Task(builder.build(std::move(options))) {}
  explicit Task(std::shared_ptr<const Graph> graph)
      : topology_(executable(std::move(graph))), state_(state::TaskState::in_memory(subtopology().stores)) {
    start("");
  }

  void start(std::string_view progress) {
    engine = topology_->make_engine({0, 3, state_.get(), {}, this, progress, true, kNow});
  }
  void process(NullableBytes key, NullableBytes value, Millis timestamp = 1) {
    engine->process(0, {key, value, timestamp, offset_++});
  }
  void commit() {
    engine->flush();
    while (engine->busy()) engine->resume();
    state_->apply({});
  }
  [[nodiscard]] std::vector<std::string> values() const {
    std::vector<std::string> all;
    for (const Sent& record : sent) all.push_back(record.value);
    return all;
  }

  void send(std::size_t output, const OutputRecord& record) override {
    std::size_t bytes = record.value.value_or("").size();
    for (const HeaderView& header : record.headers) bytes += counts_headers ? header.value->size() : 0;
    if (bytes > max_value_bytes) throw Unproducible("too large");
    if (!keeps_sent) return;
    sent.push_back({subtopology().outputs.at(output),
                    std::string(record.key.value_or("null")),
                    std::string(record.value.value_or("null")),
                    {},
                    record.partition});
    for (const HeaderView& header : record.headers) sent.back().headers[std::string(header.name)] = *header.value;
  }
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return kPartitions; }

  std::size_t max_value_bytes = 1000;
  bool counts_headers = false;
  bool keeps_sent = true;
  std::vector<Sent> sent;

 private:
  [[nodiscard]] const Subtopology& subtopology() const { return topology_->layout().subtopologies.front(); }

  std::shared_ptr<const Topology> topology_;
  std::unique_ptr<state::TaskState> state_;
  std::int64_t offset_ = 0;

 public:
  std::unique_ptr<TaskEngine> engine;
};

Stream input(Builder& builder, Function timestamp = {}) {
  return builder.stream(at("stream"), {.topics = {"in"}, .timestamp = std::move(timestamp)});
}

Table windowed_count(Builder& builder, const Windows& windows = tumbling(10'000)) {
  return input(builder).group_by_key(at("groupByKey")).window(at("window"), windows).count(at("count"), {});
}

AppOptions with_dead_letters() { return {"app", {ErrorAction::kDeadLetter, "dlq"}}; }

// A table of texts, grouped, as far as its repartition topic.
class GroupedRows : public testing::Test {
 protected:
  static const Builder& grouped_table(Builder& builder) {
    builder.table(at("table"), {{"in"}, serde::string_format(), serde::string_format()}, {.name = "rows"})
        .group_by(at("groupBy"), [](const Record&) { return Value::string("all"); })
        .count(at("count"), {});
    return builder;
  }

  // What crosses when the row takes a value of so many letters: "-N" leaves the group and "+N" joins it.
  std::vector<std::string> change_to(std::size_t letters, std::size_t header_bytes = 0) {
    struct OneHeader final : HeaderSource {
      explicit OneHeader(std::size_t bytes) : text(bytes, 'h') {}
      std::span<const HeaderView> headers() override { return {&view, 1}; }
      std::string text;
      HeaderView view{"h", text};
    } header(header_bytes);
    task_.counts_headers = true;
    const std::string value(letters, 'x');
    task_.engine->process(0, {"row", value, 1, 0, header_bytes == 0 ? nullptr : &header});
    std::vector<std::string> crossed;
    for (const Sent& sent : std::exchange(task_.sent, {})) {
      Record change;
      RecordOrigin origin;
      decode_payload(sent.value, change, origin);
      const auto show = [](const char* sign, const Value& text) {
        return text.is_null() ? "" : sign + std::to_string(text.text().size());
      };
      crossed.push_back(show("-", change.old_value) + show("+", change.value));
    }
    return crossed;
  }

  Builder builder_;
  Task task_{grouped_table(builder_), {"app", {ErrorAction::kSkip}}};
};

TEST_F(GroupedRows, CrossAsTwoRecordsOnlyIfTheTopicRefusesOne) {
  EXPECT_THAT(change_to(400), ElementsAre("+400"));
  EXPECT_THAT(change_to(500), ElementsAre("-400+500"));
  EXPECT_THAT(change_to(600), ElementsAre("-500", "+600"));
  EXPECT_THAT(change_to(2000), ElementsAre("-600"));
  EXPECT_THAT(change_to(5), ElementsAre("+5"));
  task_.max_value_bytes = 2'000'000;
  EXPECT_THAT(change_to(600'000), ElementsAre("-5+600000"));
  EXPECT_THAT(change_to(600'001), ElementsAre("-600000+600001"));
}

TEST_F(GroupedRows, LeaveTheirGroupJustIfTheyHaveJoinedIt) {
  change_to(20);
  std::size_t joined = 0;
  for (std::size_t letters = 970; letters < 1010; ++letters) {
    for (const std::size_t header_bytes : {0, 100}) {
      const bool has_joined = change_to(letters, header_bytes).size() == 2;
      EXPECT_EQ(change_to(20, 100 - header_bytes).size(), has_joined ? 2 : 1) << letters;
      joined += has_joined ? 1 : 0;
    }
  }
  EXPECT_THAT(joined, AllOf(testing::Gt(0), testing::Lt(80)));
}

const Windows kHopping{.size = 30, .advance = 10, .grace = 5};

Stream final_counts(Builder& builder, const Windows& windows) {
  return windowed_count(builder, windows).suppress_until_window_closes(at("suppress")).to_stream(at("toStream"));
}

void count_again(const Stream& stream) {
  const auto all = [](const Record&) { return Value::string("all"); };
  const Stream rows = stream.then(at("map"), steps::Map{.key = all, .value = cel("[key, value]")});
  rows.group_by_key({"main", "groupByKey", "shared"}).count(at("again"), {});
}

bool first_count_merges(const Builder& builder) {
  const auto graph = builder.build({"app"});
  const auto is_count = [](const Node& node) { return node.at.kind == "count"; };
  return std::find_if(graph->nodes().begin(), graph->nodes().end(), is_count)->merging.allowed;
}

TEST(Engine, UpdatesMergeBeforeAFinalSuppressionUnlessItsTimingShows) {
  const struct {
    const char* name;
    void (*define)(Builder&);
    bool merges;
  } cases[] = {
      {"a repartition follows", [](Builder& b) { count_again(final_counts(b, kHopping)); }, true},
      {"sessions", [](Builder& b) { count_again(final_counts(b, {.kind = WindowKind::kSession, .size = 10})); }, false},
      {"other records mingle",
       [](Builder& b) {
         count_again(final_counts(b, kHopping).merge(at("merge"), {b.stream({"other"}, {{"other"}})}));
       },
       false},
      {"a join looks it up",
       [](Builder& b) {
         const auto counts = [&](const Origin& step) {
           return b.stream({step.kind}, {{"in"}}).group_by_key(step).window(step, kHopping).count(step, {});
         };
         const Table finals = counts(at("count")).suppress_until_window_closes(at("suppress"));
         const auto right = [](const Record&, const Value&, const Value& row) { return row; };
         counts(at("other")).to_stream(at("toStream")).join(at("join"), finals, JoinType::kLeft, right);
       },
       false},
      {"a store follows in the task",
       [](Builder& b) { final_counts(b, kHopping).dedupe(at("dedupe"), cel("value"), 10, {}); }, false},
  };
  for (const auto& [name, define, merges] : cases) {
    Builder builder;
    define(builder);
    EXPECT_EQ(first_count_merges(builder), merges) << name;
  }
}

TEST(Engine, FinalResultsAndTheirOrderDoNotDependOnCommits) {
  Builder builder;
  count_again(final_counts(builder, kHopping));
  const auto results = [&](Millis commit_every) {
    Task task(builder);
    std::mt19937 random(1);
    for (Millis time = 1; time <= 3000; ++time) {
      task.process(std::to_string(random() % 5), "1", time + static_cast<Millis>(random() % 20));
      if (time % commit_every == 0) task.commit();
    }
    return task.values();
  };
  EXPECT_GT(results(1).size(), 1000U);
  EXPECT_EQ(results(1), results(75));
  EXPECT_EQ(results(1), results(3000));
}

Table count_by_value(Builder& builder) {
  return input(builder).group_by(at("groupBy"), cel("value")).count(at("count"), {});
}

TEST(Engine, RecordsThatAreOnlyCountedCrossARepartitionAsOne) {
  Builder builder;
  count_by_value(builder);
  Task task(builder);
  for (const char* value : {"1", "2", "1", "1"}) task.process("any", value);
  EXPECT_GT(task.engine->held_bytes(), 0U);
  task.commit();

  std::vector<std::pair<std::string, std::int64_t>> crossed;
  for (const Sent& sent : task.sent) {
    Record record;
    RecordOrigin origin;
    decode_payload(sent.value, record, origin);
    crossed.emplace_back(sent.key, record.copies);
  }
  EXPECT_THAT(crossed, ElementsAre(std::pair("1", 3), std::pair("2", 1)));
  EXPECT_EQ(task.engine->held_bytes(), 0U);
}

TEST(Engine, ARecordWithHeadersCrossesAloneAndInItsTurn) {
  Builder builder;
  const Stream tagged =
      input(builder).then(at("map"), steps::Map{.headers = cel("key == 'tagged' ? {'tag': 'x'} : {}")});
  tagged.group_by(at("groupBy"), cel("value")).count(at("count"), {});
  Task task(builder);
  for (const char* key : {"plain", "plain", "tagged", "plain"}) task.process(key, "1");
  task.commit();

  std::vector<std::size_t> headers;
  for (const Sent& sent : task.sent) headers.push_back(sent.headers.size());
  EXPECT_THAT(headers, ElementsAre(0, 1, 0));
}

TEST(Engine, RecordsCrossOneByOneIfEveryCountIsNeeded) {
  Builder builder;
  count_by_value(builder).to_stream(at("toStream")).group_by_key(at("groupByKey")).count(at("again"), {});
  Task task(builder);
  for (int i = 0; i < 3; ++i) task.process("any", "1");
  EXPECT_EQ(task.sent.size(), 3U);
}

TEST(Engine, ACombinedRecordIsRefusedWhereMoreThanACountReadsIt) {
  std::string payload;
  encode_payload({.value = Value::boolean(true), .copies = 5}, payload);
  const Node node{.step = steps::ReadRepartition{.key_format = serde::string_format()}};
  Record record;
  EXPECT_THAT([&] { SourceReader(node).read({"key", payload}, kNow, record); },
              ThrowsMessage<expr::ValueError>(HasSubstr("stands for 5")));
}

TEST(Engine, AValueThatNoStepReadsIsNeverParsed) {
  Builder builder;
  input(builder).to(at("to"), {"out"});
  Task task(builder);
  task.process("a", "{ cut off");
  EXPECT_THAT(task.values(), ElementsAre("{ cut off"));
}

TEST(Engine, DamageShowsBeforeAValueIsStored) {
  Builder builder;
  builder.table(at("table"), {.topics = {"in"}}, {.name = "rows"});
  Task task(builder);
  task.process("a", "1");
  EXPECT_THAT([&] { task.process("a", "{ cut off"); },
              ThrowsMessage<RecordFailure>(HasSubstr("flow main, step table, topic in, partition 3, offset 1")));
}

TEST(Engine, AnInputThatFailsInTwoFlowsIsOneDeadLetter) {
  Builder builder;
  const Stream in = input(builder);
  in.then({"first", "mapValues"}, steps::MapValues{cel("1 / value.n")}).to(at("to"), {"out"});
  in.then({"second", "mapValues"}, steps::MapValues{cel("2 / value.n")}).to(at("to"), {"out"});
  Task task(builder, with_dead_letters());
  task.process("a", R"({ "n": 0 })");
  task.process("b", R"({"n": 1})");
  ASSERT_THAT(task.values(), ElementsAre(R"({ "n": 0 })", "1", "2"));
  Sent& letter = task.sent.front();
  EXPECT_EQ(letter.topic, "dlq");
  EXPECT_THAT(letter.headers.extract("error.message").mapped(), HasSubstr("zero"));
  EXPECT_EQ(letter.headers, (std::map<std::string, std::string>{{"error.stage", "evaluate"},
                                                                {"error.flow", "first"},
                                                                {"error.step", "mapValues"},
                                                                {"error.topic", "in"},
                                                                {"error.partition", "3"},
                                                                {"error.offset", "0"}}));
}

TEST(Engine, ADeadLetterTooLargeForItsTopicGoesWithoutTheRecord) {
  Builder builder;
  input(builder).to(at("to"), {"out"});
  Task task(builder, with_dead_letters());
  task.max_value_bytes = 3;
  task.process("a", "12345");
  task.process("a", "6");
  ASSERT_THAT(task.values(), ElementsAre("", "6"));
  EXPECT_EQ(task.sent[0].key, "a");
  EXPECT_EQ(task.sent[0].headers["error.stage"], "produce");
  EXPECT_EQ(task.sent[0].headers["error.omitted"], "too large");
}

TEST(Engine, ABadEventTimeClosesNoWindow) {
  Builder builder;
  final_counts(builder, tumbling(10'000)).to(at("to"), {"out"});
  Task task(builder, {"app", {ErrorAction::kSkip}});
  for (const Millis time : {Millis{5}, kNow * 1000, Millis{-1}, Millis{6}}) task.process("a", "1", time);
  task.commit();
  EXPECT_THAT(task.sent, IsEmpty());
  EXPECT_EQ(task.engine->event_time(0, {"a", "1", kNow * 1000}), 0);
  task.process("a", "1", 10'000);
  task.commit();
  EXPECT_THAT(task.values(), ElementsAre("2"));
}

TEST(Engine, ARecordIsDecodedOnceForItsTimeAndItsSteps) {
  int evaluations = 0;
  Builder builder;
  input(builder, [&](const Record& record) {
    ++evaluations;
    return record.value.field("at");
  }).to(at("to"), {"out"});
  Task task(builder);
  const InputRecord record{"a", R"({"at": 1600000000000})", -1};
  EXPECT_EQ(task.engine->event_time(0, record), 1'600'000'000'000);
  task.engine->process(0, record);
  EXPECT_EQ(evaluations, 1);
  EXPECT_THAT(task.values(), ElementsAre(*record.value));
}

TEST(Engine, ATombstoneWithoutEventTimeReachesAStreamAndATable) {
  Builder builder;
  input(builder, cel("value.at")).to(at("to"), {"stream"});
  builder.table({"rows", "table"}, {.topics = {"in"}, .timestamp = cel("value.at")}, {})
      .to_stream(at("to"))
      .to(at("to"), {"table"});
  Task task(builder);
  task.process("a", std::nullopt);
  ASSERT_THAT(task.values(), ElementsAre("null", "null"));
  EXPECT_EQ(task.sent[0].topic, "stream");
  EXPECT_EQ(task.sent[1].topic, "table");
}

TEST(Engine, ClosedWindowsStayClosedInANewEngine) {
  Builder builder;
  windowed_count(builder).to_stream(at("to")).to(at("to"), {"out"});
  Task task(builder);
  task.process("a", "1", 25'000);
  task.commit();
  task.start(encode_progress(task.engine->progress()));
  task.process("b", "1", 5);
  task.commit();
  EXPECT_EQ(task.sent.size(), 1);
}

TEST(Engine, IdleStreamTimeKeepsPaceWithTheWallClock) {
  Builder builder;
  final_counts(builder, tumbling(10'000)).to(at("to"), {"out"});
  Task task(builder, {.application_id = "app", .idle_advance = 2000});
  const auto results_at = [&](Millis later, bool caught_up) {
    task.engine->tick(kNow + later, caught_up ? std::optional(kNow + later) : std::nullopt);
    task.commit();
    return task.values();
  };
  task.process("a", "1", 1000);
  EXPECT_THAT(results_at(60'000, false), IsEmpty()) << "a task that is behind is not idle";
  EXPECT_THAT(results_at(65'000, true), IsEmpty());
  task.process("a", "1", 2000);
  EXPECT_THAT(results_at(68'000, true), IsEmpty());
  EXPECT_TRUE(task.engine->has_pending_timer());
  EXPECT_THAT(results_at(69'000, true), ElementsAre("2"));
  EXPECT_FALSE(task.engine->has_pending_timer());
}

TEST(Engine, HeldResultsAreNoTimerWhenOnlyARecordCanReleaseThem) {
  Builder builder;
  final_counts(builder, tumbling(10'000)).to(at("to"), {"out"});
  Task task(builder);
  task.process("a", "1", 1000);
  task.commit();
  EXPECT_FALSE(task.engine->has_pending_timer());
}

TEST(Engine, AWindowedKeyIsPartitionedByItsPlainKey) {
  Builder builder;
  windowed_count(builder).to_stream(at("to")).to(at("to"), {.topic = "out", .windowed_key = true});
  Task task(builder);
  task.process("key", "1", 10'001);
  task.commit();
  ASSERT_EQ(task.sent.size(), 1);
  EXPECT_EQ(task.sent[0].key, std::string("key\0\0\0\0\0\0\x27\x10", 11));
  EXPECT_EQ(task.sent[0].partition, kafka::partition_for("key", kPartitions));
  EXPECT_THAT(task.sent[0].headers, IsEmpty());
}

TEST(Engine, APartitionerMustChooseAPartitionThatExists) {
  Builder builder;
  const auto by_value = [](const Record& record, int) { return static_cast<int>(record.value.resolved().as_int()); };
  input(builder).to(at("to"), {.topic = "out", .partitioner = by_value});
  Task task(builder);
  task.process("a", "11");
  EXPECT_EQ(task.sent.at(0).partition, 11);
  EXPECT_THAT([&] { task.process("a", "12"); }, ThrowsMessage<RecordFailure>(HasSubstr("but out has 12")));
}

TEST(Engine, ARecordAllocatesNothingOnceItsKeyIsWarm) {
  Builder builder;
  const auto positive = [keep = cel("value.n > 0")](const Record& record) { return keep(record).as_bool(); };
  const Stream kept = input(builder, cel("value.at")).then(at("filter"), steps::Filter{positive});
  kept.to(at("to"), {"copy"});
  kept.group_by(at("groupBy"), cel("value.shop")).count(at("count"), {});
  kept.group_by_key(at("groupByKey"))
      .window(at("window"), tumbling(10'000))
      .aggregate(at("aggregate"), Fields{{"sum", FieldKind::kSum, cel("value.n")}}, {})
      .to_stream(at("to"))
      .to(at("to"), {"out"});
  Task task(builder);
  task.keeps_sent = false;
  const auto allocations_of_a_batch = [&] {
    const std::size_t before = allocations;
    for (int i = 0; i < 100; ++i) task.process("key", R"({"at": 1600000000000, "n": 3, "shop": "a rather long name"})");
    return allocations - before;
  };
  EXPECT_GT(allocations_of_a_batch(), 0);
  EXPECT_EQ(allocations_of_a_batch(), 0);
}

TEST(Engine, AProcessorMayHaveThreePorts) {
  class SaysItsPort final : public processors::Processor {
   public:
    explicit SaysItsPort(UserContext& context) : context_(context) {}
    void process(const Record& record) override { process_on(0, record); }
    void process_on(Port port, const Record& record) override {
      context_.forward(record.with_value(Value::list({Value::integer(port), record.value})));
    }

   private:
    UserContext& context_;
  };
  Builder builder;
  const Stream first = input(builder);
  for (const char* topic : {"second", "third"}) builder.stream({topic, "stream"}, {{topic}});
  const auto make = [](UserContext& context) { return std::make_unique<SaysItsPort>(context); };
  first.process(at("process"), {.make = make}).to(at("to"), {"out"});
  LogicalPlan plan = builder.logical_plan({"app"});
  constexpr NodeId kProcessor = 3;
  for (const Port port : {1, 2}) plan.nodes[port].children.push_back({kProcessor, port});

  Task task(std::make_shared<const Graph>(std::move(plan)));
  task.engine->process(2, {"a", "30", 1});
  task.engine->process(0, {"a", "10", 1});
  task.engine->process(1, {"a", "20", 1});
  EXPECT_THAT(task.values(), ElementsAre("[2,30]", "[0,10]", "[1,20]"));
}

TEST(Payload, KeepsTypesWindowsAndOldValues) {
  const Record sent{.value = Value::real(1), .old_value = Value::bytes("old"), .window = {{5, 10}}};
  std::string bytes;
  encode_payload(sent, bytes);
  Record received;
  RecordOrigin origin;
  decode_payload(bytes, received, origin);
  EXPECT_TRUE(received.value.is(expr::Kind::kDouble) && received.value == sent.value);
  EXPECT_TRUE(received.old_value.is(expr::Kind::kBytes) && received.old_value == sent.old_value);
  EXPECT_EQ(received.window, sent.window);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(decode_payload(std::string_view(bytes).substr(0, size), received, origin), expr::ValueError) << size;
  }
  bytes[0] = 6;
  EXPECT_THROW(decode_payload(bytes, received, origin), serde::NewerFormat);
}

TEST(Payload, KeepsARowIdAndATopicsNameBesideEveryOtherPart) {
  const RecordOrigin named{.topic = 7, .partition = 2, .offset = 99, .topic_name = "orders-eu"};
  for (unsigned parts = 0; parts < 128; ++parts) {
    const auto has = [parts](unsigned bit) { return (parts & (1U << bit)) != 0; };
    Record sent{.value = Value::integer(1), .timestamp = 20};
    if (has(0)) sent.row_id = 0x8000'0000'0000'0001;
    if (has(1)) sent.old_value = Value::integer(2);
    if (has(2)) sent.window = {5, 10};
    PayloadNotes notes{.origin = has(3) ? &named : nullptr, .names_topic = has(4)};
    if (has(5)) notes.order_time = 30;
    if (has(6)) notes.key = Value::integer(3);
    std::string bytes;
    encode_payload(sent, bytes, notes);
    Record received;
    RecordOrigin origin;
    decode_payload(bytes, received, origin);
    SCOPED_TRACE(parts);
    EXPECT_TRUE(received.value == sent.value && received.old_value == sent.old_value && received.key == notes.key);
    EXPECT_EQ(received.row_id, sent.row_id);
    EXPECT_EQ(received.window, sent.window);
    EXPECT_EQ(order_time_in(bytes).value_or(20), has(5) ? 30 : 20);
    EXPECT_EQ(origin.topic_name, has(3) && has(4) ? "orders-eu" : "");
    EXPECT_EQ(received.origin == nullptr ? 0 : received.origin->offset, has(3) ? 99 : 0);
  }
}

TEST(Progress, ReadsTheFirstFormatAndRefusesOthers) {
  EXPECT_EQ(progress_id("a"), 0xe40c292cU);
  const EventTimeProgress progress = decode_progress("millrace 1 10 z 11 -1");
  EXPECT_EQ(progress.stream_time, 36);
  EXPECT_EQ(progress.steps.at(35).observed, 37);
  EXPECT_EQ(encode_progress(progress), "millrace 1 10 z 11 -1");
  EXPECT_EQ(decode_progress("AgAAAYvP5WgA").stream_time, processors::kNoTime) << "as Kafka Streams commits it";
  EXPECT_THROW(decode_progress("millrace 3 10"), serde::NewerFormat);
  EXPECT_THAT([] { decode_progress("millrace 1 10 z"); }, ThrowsMessage<std::runtime_error>(HasSubstr("damaged")));
}

TEST(Payload, CarriesAnOrderTimeOnlyInItsSecondFormat) {
  const Record sent{.value = Value::integer(7), .window = {{5, 10}}};
  std::string bytes;
  encode_payload(sent, bytes);
  EXPECT_TRUE(bytes[0] == 1 && !order_time_in(bytes));
  encode_payload(sent, bytes, {.order_time = 1234});
  EXPECT_EQ(order_time_in(bytes), 1234);
  EXPECT_EQ(order_time_in(std::string_view(bytes).substr(0, 9)), std::nullopt);
  Record received;
  RecordOrigin origin;
  decode_payload(bytes, received, origin);
  EXPECT_TRUE(received.value == sent.value && received.window == sent.window);
}

TEST(Progress, WritesTheSecondFormatForWatermarks) {
  const EventTimeProgress progress{.stream_time = 36,
                                   .steps = {{35, {37, processors::kNoTime, 38}}},
                                   .lanes = {{1, 39}},
                                   .promises = {{2, 40}},
                                   .overtaking = {{3, {41, {42, 43}}}},
                                   .holding = true};
  const char* const text = "millrace 2 10 2 s z 11 -1 12 l 1 13 p 2 14 o 3 15 16 17";
  EXPECT_EQ(encode_progress(progress), text);
  EXPECT_EQ(decode_progress(text), progress);
  EXPECT_THAT([] { decode_progress("millrace 2 10 0 x 1 1"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("damaged")));
}

TEST(Progress, IsNoLongerThanItsEstimate) {
  constexpr Millis kYear9999 = 253'402'300'799'999;
  constexpr std::int64_t kOffset = std::numeric_limits<std::int64_t>::max();
  const Subtopology subtopology{.inputs = {{.sorted = true}}, .lanes = {{.feeds = {"next"}}}};
  EventTimeProgress progress{
      kYear9999, {}, {{~0U, kYear9999}}, {{~0U, kYear9999}}, {{~0U, {kOffset, {kYear9999, kOffset}}}}};
  for (std::uint32_t step = 1; step <= kMaxTimedSteps; ++step)
    progress.steps[-step] = {kYear9999, kYear9999, kYear9999};
  EXPECT_LE(encode_progress(progress).size(), most_progress_bytes(subtopology, kMaxTimedSteps));
  EXPECT_LE(most_progress_bytes(subtopology, kMaxTimedSteps), kMaxProgressBytes);
}

TEST(Progress, FitsItsLimitWithTheMostSteps) {
  constexpr Millis kLongest = std::numeric_limits<Millis>::min();
  EventTimeProgress progress{kLongest};
  for (std::uint32_t step = 1; step <= kMaxTimedSteps; ++step) progress.steps[-step] = {kLongest, kLongest};
  EXPECT_LE(encode_progress(progress).size(), 3000);
}

TEST(Timers, SkipMissedBeatsAndMayCancelThemselves) {
  Timers timers;
  std::vector<Millis> fired;
  timers.add(1, 0, 10, [&](Millis now) {
    fired.push_back(now);
    if (now >= 40) timers.cancel(1);
  });
  for (const Millis now : {3, 9, 10, 35, 39, 40, 50}) timers.fire_due(now, 1);
  EXPECT_THAT(fired, ElementsAre(3, 10, 35, 40));
}

}  // namespace
}  // namespace millrace::topology
