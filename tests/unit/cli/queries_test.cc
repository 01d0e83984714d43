#include "worker/server/queries.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <future>
#include <latch>

#include "common/base/murmur2.h"
#include "common/http/server.h"
#include "worker/server/views.h"
#include "worker/state/stores.h"

namespace millrace::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// A worker's view of one store in three partitions, with routes that the test sets.
class Queried : public testing::Test {
 protected:
  static constexpr int kPartitions = 3;

  Queried() {
    for (auto& task : tasks_) task = state::TaskState::in_memory({definition_});
  }

  void put(int partition, const std::string& key, std::string value) {
    state::TaskState& task = *tasks_.at(partition);
    state::KeyValueStore<std::string>(task, 0, std::make_shared<state::BytesCodec>()).put(key, std::move(value), 0);
    task.apply({});
  }

  [[nodiscard]] runtime::StoreRoute owned(int partition) const {
    return {.local = tasks_.at(partition)->reader(0), .epoch = 1};
  }

  Queries queries(std::function<runtime::StoreRoute(int)> route, Queries::Options options = {.retry_for_ms = 0}) {
    return {{.store = [this](std::string_view) { return runtime::StoreInfo{definition_, false, kPartitions}; },
             .route = [route = std::move(route)](std::string_view, int partition) { return route(partition); }},
            std::move(options)};
  }

  static std::vector<std::string> all_values(Queries& queries, Query query) {
    std::vector<std::string> values;
    do {
      const QueryPage page = queries.run(query);
      for (const auto& row : page.rows) values.push_back(row.value.substr(0, 2));
      query.after = page.next;
    } while (!query.after.empty());
    return values;
  }

  state::StoreDefinition definition_{.name = "s"};
  std::array<std::unique_ptr<state::TaskState>, kPartitions> tasks_;
};

TEST_F(Queried, PagesGiveEachRowOnceWhateverCutsThem) {
  for (const std::size_t padding : {0, 600'000}) {
    for (const std::string row : {"a0", "a1", "a2", "b1", "c1", "d1", "e0", "e2"}) {
      put(row[1] - '0', row.substr(0, 1), row + std::string(padding, ' '));
    }
    Queries owner = queries([this](int partition) { return owned(partition); });
    for (const std::size_t limit : {1, 2, 3, 8, 100}) {
      EXPECT_THAT(all_values(owner, {.limit = limit}), ElementsAre("a0", "a1", "a2", "b1", "c1", "d1", "e0", "e2"));
    }
  }
}

TEST_F(Queried, AnAnswerReadWhileTheTaskMovedIsNotGiven) {
  put(kafka::partition_for("k", kPartitions), "k", "v");
  std::int64_t epoch = 0;
  Queries moving = queries([&](int partition) { return runtime::StoreRoute{owned(partition).local, ++epoch}; });
  EXPECT_THROW(moving.run({.key = "k"}), QueryUnavailable);

  int asked = 0;
  Queries arriving = queries([&](int partition) { return ++asked < 3 ? runtime::StoreRoute{} : owned(partition); },
                             {.retry_for_ms = 60'000});
  EXPECT_THAT(all_values(arriving, {.key = "k"}), ElementsAre("v"));
}

TEST_F(Queried, ARangeNeverLeavesOutAPartition) {
  const runtime::StoreRoute closed = owned(2);
  tasks_[2].reset();
  Queries owner = queries([&](int partition) { return partition == 2 ? closed : owned(partition); });
  EXPECT_THAT([&] { owner.run({}); }, ThrowsMessage<QueryUnavailable>(HasSubstr("partition 2")));
}

TEST_F(Queried, AStandbyAnswersOnlyOnRequestAndWithItsLag) {
  Queries standby = queries([&](int partition) { return runtime::StoreRoute{owned(partition).local, 0, partition}; });
  EXPECT_THROW(standby.run({}), QueryUnavailable);
  EXPECT_EQ(standby.run({.allow_stale = true}).lag, 2);

  Queries lag_unknown = queries([&](int partition) { return runtime::StoreRoute{owned(partition).local}; });
  EXPECT_THROW(lag_unknown.run({.allow_stale = true}), QueryUnavailable);
}

TEST_F(Queried, TheFortyNinthAtATimeIsRefused) {
  constexpr int kMost = 48;
  std::latch all_running(kMost);
  std::latch released(1);
  std::atomic<int> routed = 0;
  Queries owner = queries([&](int partition) {
    if (++routed <= kMost) all_running.count_down();
    released.wait();
    return owned(partition);
  });
  std::array<std::future<QueryPage>, kMost> running;
  for (auto& query : running) query = std::async(std::launch::async, [&] { return owner.run({}); });
  all_running.wait();
  EXPECT_THAT([&] { owner.run({}); }, ThrowsMessage<QueryUnavailable>(HasSubstr("busy with 48 queries")));
  released.count_down();
  for (auto& query : running) EXPECT_NO_THROW(query.get());
  EXPECT_NO_THROW(owner.run({}));
}

TEST_F(Queried, OnlyAPeerOfTheSameAppAnswers) {
  put(0, "a", "v0");
  put(2, std::string("b\0\xff", 3), "v2");
  const Queries owner = queries([this](int partition) { return owned(partition); }, {.application_id = "app"});
  const http::Server server("127.0.0.1:0", [&](const http::Request& request) -> http::Response {
    try {
      return {.body = encode(owner.answer_peer(decode_request(request.body)))};
    } catch (const QueryUnavailable&) {
      return {.status = 503};
    }
  });
  const auto to_owner = [&](int) {
    return runtime::StoreRoute{.owner_endpoint = "127.0.0.1:" + std::to_string(server.port())};
  };
  Queries same_app = queries(to_owner, {.application_id = "app", .retry_for_ms = 60'000});
  EXPECT_THAT(all_values(same_app, {.limit = 1}), ElementsAre("v0", "v2"));
  Queries other_app = queries(to_owner, {.application_id = "other", .retry_for_ms = 0});
  EXPECT_THROW(other_app.run({}), QueryUnavailable);
}

TEST(QueryWire, RefusesCutOffAndNewerMessages) {
  const std::string answer = encode(PartitionAnswer{{{{{"key", 1, 2}, "value", 3}}, true}, 4});
  EXPECT_EQ(encode(decode_answer(answer)), answer);
  for (std::size_t size = 0; size < answer.size(); ++size)
    EXPECT_THROW(decode_answer(answer.substr(0, size)), BadQuery);
  EXPECT_THROW(decode_answer("\2" + answer.substr(1)), BadQuery);
  for (const char* token : {"0", "zz", "-1", "01"}) EXPECT_THROW(decode_page_token(token), BadQuery) << token;
}

TEST(QueryText, KeysAreReadInTheStoresFormat) {
  const struct {
    const char* format;
    const char* text;
    std::optional<std::string> bytes;
  } cases[] = {
      {"string", "\"a/b\"", "\"a/b\""},
      {"long", "258", std::string("\0\0\0\0\0\0\1\2", 8)},
      {"long", "ten", std::nullopt},
      {"int", "4294967296", std::nullopt},
      {"json", R"({"a":1})", R"({"a":1})"},
      {"json", "word", "\"word\""},
      {"bytes", "aGk=", "hi"},
      {"bytes", "1234", "\xd7\x6d\xf8"},
      {"bytes", "?", std::nullopt},
  };
  for (const auto& [format, text, bytes] : cases) {
    const processors::StoreSpec store{.key_format = serde::find_format(format)->make({})};
    if (bytes) {
      EXPECT_EQ(parse_query(store, text, {}).key, bytes) << text;
    } else {
      EXPECT_THROW(parse_query(store, text, {}), BadQuery) << text;
    }
  }
}

}  // namespace
}  // namespace millrace::server
