// `ttl`, `history`, `cogroup` and the rarer steps on tables, through the public headers alone.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <millrace/test_driver.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

struct Price {
  std::string text;
};

}  // namespace

template <>
struct millrace::Serde<Price> {
  static constexpr Format kFormat = Format::kString;
  static std::string encode(const Price& price) { return price.text; }
  static Price decode(std::string_view bytes) { return {std::string(bytes)}; }
};

namespace millrace {
namespace {

using namespace std::chrono_literals;
using std::string;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

void pipe(TestDriver& driver, const string& topic, const string& key, std::optional<string> value, Timestamp time) {
  driver.pipe<string, string>(topic, {key, std::move(value), time});
}

std::vector<string> read(TestDriver& driver) {
  std::vector<string> lines;
  for (const auto& record : driver.read<string, string>("out"))
    lines.push_back(*record.key + "=" + record.value.value_or("null") + "@" + std::to_string(record.timestamp));
  return lines;
}

string append(const string& so_far, const string& more) { return so_far + more; }

TEST(LibraryTables, AMappedTableExpiresInItsOwnStore) {
  Topology topology;
  topology.table<string, string>("in", {{"in"}})
      .map_values([](const string& value) { return value + "!"; }, {.ttl = 10ms})
      .to_stream()
      .to("out");
  TestDriver driver(topology);
  pipe(driver, "in", "a", "x", 0);
  pipe(driver, "in", "b", "y", 10);
  EXPECT_THAT(read(driver), ElementsAre("a=x!@0", "a=null@10", "b=y!@10"));
  EXPECT_EQ((driver.rows<string, string>("in-mapValues").size()), 1U);
}

TEST(LibraryTables, AStreamWaitsForTheVersionsOfItsOwnObjects) {
  Topology topology;
  const auto prices = topology.table<string, string>("prices", {{"prices"}})
                          .map_values([](const string& text) { return Price{text}; }, {.history = 100ms});
  const auto join = [](const string& order, const std::optional<Price>& price) {
    return order + (price ? price->text : "?");
  };
  topology.stream<string, string>("in", {{"in"}}).left_join(prices, 10ms, join).to("out");
  TestDriver driver(topology);
  pipe(driver, "prices", "a", "new", 120);
  pipe(driver, "in", "a", "1:", 115);
  pipe(driver, "in", "a", "2:", 107);
  pipe(driver, "prices", "a", "old", 110);
  pipe(driver, "prices", "a", "too old", 19);
  pipe(driver, "in", "a", "3:", 125);
  EXPECT_THAT(read(driver), ElementsAre("a=2:?@107", "a=1:old@115"));
  EXPECT_EQ(driver.dropped("late"), 1U);
  driver.drain();
  EXPECT_THAT(read(driver), ElementsAre("a=3:new@125"));
}

TEST(LibraryTables, StreamsOfSeveralTypesAreCogrouped) {
  Topology topology;
  const auto numbers = topology.stream<string, std::int64_t>("numbers", {{"numbers"}});
  const auto both =
      topology.stream<string, string>("in", {{"in"}})
          .group_by_key()
          .cogroup<string>(append)
          .cogroup(numbers.group_by([](std::int64_t) { return string("a"); }),
                   [](const string& so_far, std::int64_t number) { return so_far + std::to_string(number); });
  both.aggregate(">", {.name = "all"}).to_stream().to("out");
  both.windowed_by(Windows::session(5ms, 1s)).aggregate_sessions("", append, {.name = "sessions"});
  EXPECT_THAT([&] { both.windowed_by(Windows::session(5ms)).aggregate(""); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("aggregate_sessions")));
  TestDriver driver(topology);
  pipe(driver, "in", "a", "x", 0);
  driver.pipe<string, std::int64_t>("numbers", {"other", 7, 10});
  pipe(driver, "in", "a", "y", 5);
  EXPECT_THAT(read(driver), ElementsAre("a=>x@0", "a=>x7@10", "a=>x7y@10"));
  const auto sessions = driver.rows<Windowed<string>, string>("sessions");
  ASSERT_EQ(sessions.size(), 1U);
  EXPECT_EQ(sessions.front().value, "x7y");
}

// Numbers each row's changes.
class Revisions final : public Processor<string, std::optional<string>> {
 public:
  explicit Revisions(Context context)
      : context_(context), seen_(context.key_value_store<string, std::int64_t>("seen")) {}

  void process(Record<string, std::optional<string>> record) override {
    const std::int64_t revision = seen_.get(*record.key).value_or(0) + 1;
    seen_.put(*record.key, revision);
    if (record.value && *record.value) **record.value += std::to_string(revision);
    context_.forward(std::move(record));
  }

 private:
  Context context_;
  KeyValueStore<string, std::int64_t> seen_;
};

TEST(LibraryTables, AProcessorTransformsATablesValuesOnceEach) {
  Topology topology;
  const Table<string, string> revised =
      topology.table<string, string>("rows", {{"rows"}})
          .transform_values<Revisions>({.stores = {Store::key_value<string, std::int64_t>({"seen"})}});
  topology.stream<string, string>("in", {{"in"}}).join(revised, append).to("out");
  EXPECT_THAT(topology.describe("app"), testing::Not(HasSubstr("repartition")));
  TestDriver driver(topology);
  for (const std::optional<string>& value : {std::optional<string>("x"), {}, {"y"}}) {
    pipe(driver, "rows", "a", value, 1);
    pipe(driver, "in", "a", "", 1);
    pipe(driver, "in", "a", "", 1);
  }
  EXPECT_THAT(read(driver), ElementsAre("a=x1@1", "a=x1@1", "a=y3@1", "a=y3@1"));
}

TEST(LibraryTables, AForeignKeyGoesWhereItsPartitionerSays) {
  Topology topology;
  std::vector<string> asked;
  const auto rows = topology.table<string, string>("rows", {{"rows"}});
  topology.table<string, string>("in", {{"in"}})
      .left_join_by_foreign_key(
          rows, [](const string& value) { return value.empty() ? std::nullopt : std::optional(value); },
          [](const string& /*value*/, const std::optional<string>& row) { return row.value_or("?"); }, {},
          [&asked](const string& key, int /*partitions*/) {
            asked.push_back(key);
            return key == "beyond" ? 1 : 0;
          })
      .to_stream()
      .to("out");
  TestDriver driver(topology);
  pipe(driver, "rows", "x", "row", 0);
  pipe(driver, "in", "a", "x", 1);
  pipe(driver, "in", "b", "", 2);
  EXPECT_THAT(read(driver), ElementsAre("a=row@1", "b=?@2"));
  EXPECT_THAT(asked, ElementsAre("x"));
  EXPECT_THAT([&] { pipe(driver, "in", "c", "beyond", 3); },
              ThrowsMessage<std::runtime_error>(HasSubstr("chose partition 1")));
}

TEST(LibraryTables, ALifetimeIsRefusedWhereItMeansNothing) {
  const auto refuses = [](const char* words) { return ThrowsMessage<std::invalid_argument>(HasSubstr(words)); };
  Topology topology;
  const auto table = topology.table<string, string>("rows", {{"rows"}});
  const auto stream = topology.stream<string, string>("in", {{"in"}});
  EXPECT_THAT([&] { table.suppress_for(1s, {.ttl = 1s}); }, refuses("a suppression's buffer"));
  EXPECT_THAT([&] { stream.to_table({.ttl = 0s}); }, refuses("not above 0"));
  EXPECT_THAT([&] { stream.to_table({.history = -1s}); }, refuses("negative"));
  EXPECT_THAT([&] { stream.join(table, 1s, append); }, refuses("keeps none"));
  const ProcessorOptions options{.stores = {Store::key_value<string, std::int64_t>({.name = "seen", .ttl = 1s})}};
  EXPECT_THAT([&] { table.transform_values<Revisions>(options); }, refuses("a processor's store"));
}

}  // namespace
}  // namespace millrace
