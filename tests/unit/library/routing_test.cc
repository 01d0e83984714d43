// Patterns, routes, headers and origins in a C++ program.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <millrace/test_driver.h>

#include <cstdint>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace millrace {
namespace {

using std::string;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Text = Record<string, string>;

std::vector<string> values_in(TestDriver& driver, const string& topic) {
  std::vector<string> values;
  for (const Text& record : driver.read<string, string>(topic)) values.push_back(record.value.value());
  return values;
}

TEST(Routing, ReadsAPatternFromATimeAndRoutesByTheOrigin) {
  Topology topology;
  topology.stream<string, string>("f", {.topic_pattern = "in-.*", .start_at = 10})
      .repartition()
      .with_origin([](const string& /*value*/, const Position& at) { return at.topic + std::to_string(at.offset); })
      .to({.topic_from = [](const Text& record) { return *record.key; }, .topic_prefix = "out."});
  TestDriver driver(topology);
  driver.pipe("in-a", Text{"x", "", 9});
  driver.pipe("in-a", Text{"x", "", 10});
  driver.pipe("in-b", Text{"y", "", 11});
  EXPECT_THAT(values_in(driver, "out.x"), ElementsAre("in-a1"));
  EXPECT_THAT(values_in(driver, "out.y"), ElementsAre("in-b0"));
  EXPECT_THROW(driver.pipe("other", Text{}), std::invalid_argument);
}

TEST(Routing, RefusesAnOriginAfterATable) {
  Topology topology;
  topology.stream<string, string>("f", {.topics = {"in"}})
      .group_by_key()
      .count()
      .to_stream()
      .with_origin([](std::int64_t /*count*/, const Position& at) { return at.offset; });
  EXPECT_THAT([&] { TestDriver driver(topology); }, ThrowsMessage<std::invalid_argument>(HasSubstr("no single one")));
}

TEST(Routing, EditsHeadersAndFields) {
  Topology topology;
  topology.stream<string, Json>("f", {.topics = {"in"}})
      .remove({"card"})
      .set_header("seen", [](const Json& value) { return value.text; })
      .remove_headers({"gone"})
      .to("out");
  topology.table<string, Json>("t", {.topics = {"rows"}}).remove({"card"}).to_stream().to("out");
  TestDriver driver(topology);
  const string value = R"({"card":1,"n":1.50})";
  const string rest = R"({"n":1.50})";
  driver.pipe("in", Text{"k", value, 1, {{"z", "1"}, {"gone", ""}, {"seen", "1"}, {"z", std::nullopt}, {"seen", "2"}}});
  driver.pipe("rows", Text{"k", value, 2});
  EXPECT_THAT((driver.read<string, string>("out")),
              ElementsAre(Text{"k", rest, 1, {{"z", "1"}, {"seen", rest}, {"z", std::nullopt}}}, Text{"k", rest, 2}));
}

TEST(Routing, AMulticasterSendsToAllOfItsPartitionsOrToNone) {
  const auto copies = [](const std::optional<std::set<int>>& chosen) {
    Topology topology;
    topology.stream<string, string>("f", {.topics = {"in"}})
        .to({.topic = "out", .multicaster = [&](const Text& /*record*/, int /*partitions*/) { return chosen; }});
    TestDriver driver(topology, {.on_error = ErrorAction::kSkip});
    driver.pipe("in", Text{"k", "v"});
    return std::pair(values_in(driver, "out").size(), driver.dropped("skipped"));
  };
  EXPECT_THAT(copies(std::nullopt), testing::Pair(1U, 0U));
  EXPECT_THAT(copies(std::set{0}), testing::Pair(1U, 0U));
  EXPECT_THAT(copies(std::set<int>()), testing::Pair(0U, 0U));
  EXPECT_THAT(copies(std::set{0, 1}), testing::Pair(0U, 1U));
}

TEST(Routing, RefusesContradictions) {
  Topology topology;
  const auto reading = [&](const Source<string, string>& source) {
    return [&, source] { topology.stream<string, string>("f", source); };
  };
  EXPECT_THAT(reading({.topics = {"in"}, .topic_pattern = "in.*"}),
              ThrowsMessage<std::invalid_argument>(HasSubstr("both")));
  EXPECT_THAT(reading({.key_schema = Schema::avro(R"("string")"), .topic_pattern = "in.*"}),
              ThrowsMessage<std::invalid_argument>(HasSubstr("no one subject")));
  EXPECT_THAT(reading({.topic_pattern = "(in"}), ThrowsMessage<std::invalid_argument>(HasSubstr("RE2")));
  EXPECT_THAT(reading({.topics = {"in"}, .start_latest = true, .start_before = Duration(1)}),
              ThrowsMessage<std::invalid_argument>(HasSubstr("two starts")));
}

}  // namespace
}  // namespace millrace
