#include <array>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "tests/unit/state/fixture.h"

namespace millrace::state {
namespace {

// A store as a plain sorted map. It forgets nothing, and hides what has expired.
struct Model {
  std::map<RowId, Row> rows;
  Millis newest = -1;
  std::int64_t sequence = 0;
  bool timed = true;

  [[nodiscard]] bool expired(Millis time) const { return timed && time <= newest - Rig::kRetention; }

  void write(const RowId& id, const std::optional<std::string>& value, Millis timestamp) {
    if (expired(id.time)) return;
    newest = std::max(newest, id.time);
    rows.erase(id);
    if (value) rows.emplace(id, Row{id, *value, timestamp});
  }

  [[nodiscard]] std::vector<Row> select(const std::function<bool(const RowId&)>& wanted) const {
    std::vector<Row> found;
    for (const auto& [id, row] : rows) {
      if (!expired(id.time) && wanted(id)) found.push_back(row);
    }
    return found;
  }
};

Row row_of(const Item<std::string>& item) { return {{item.key, item.time, item.tail}, item.value, item.timestamp}; }

// Does the same random things to the stores and to their models.
class Trial {
 public:
  // With so little memory most reads go to the engine, which keeps spilling; with more, to decoded entries. With longer
  // keys each has few windows, and is scanned in another way.
  Trial(Kept kept, unsigned seed)
      : rig_(kept, seed % 2 == 0 ? 30'000 : 8'000'000), random_(seed), timed_key_size_(seed % 4 < 2 ? 1 : 3) {
    now_[Rig::kTable].timed = false;
    committed_ = now_;
  }

  void step() {
    const auto store = static_cast<std::size_t>(below(4));
    const auto roll = below(1000);
    if (roll < 550) return write(store);
    if (roll < 650) return check_get(store);
    if (roll < 850) return check_scan(store);
    if (roll < 880) return check_pages(store);
    if (roll < 900) return scan_while_writing();
    if (roll < 915) return churn(store);
    if (roll < 980) return commit();
    if (roll < 984) return rig_.state->persist(roll % 2 == 0);
    now_ = committed_;
    if (std::exchange(sealed_, std::nullopt)) rig_.changelog.records.resize(committed_records_);
    if (roll < 996) return rig_.state->discard();
    rig_.reopen();
    if (roll == 999) rig_.state->wipe(store);
    rig_.replay_tail();
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  // Keys that are prefixes of each other, of the bytes that escaping uses.
  std::string key(std::int64_t max_size = 3) {
    static constexpr std::array kBytes{'\0', '\1', 'a', '\xff'};
    std::string text;
    for (auto size = below(max_size + 1); size > 0; --size) text.push_back(kBytes.at(below(4)));
    return text;
  }
  Millis time() { return std::max<Millis>(0, clock_ - below(25) * 10'000); }

  RowId id(std::size_t store) {
    if (store == Rig::kTable) return {key()};
    RowId id{key(timed_key_size_), time()};
    if (store == Rig::kSessions) id.tail = id.time - below(3) * 10'000;
    return id;
  }

  // Half the commits stay under way until the next call.
  void commit() {
    if (!sealed_) {
      committed_records_ = rig_.changelog.records.size();
      rig_.state->write_changelogs(rig_.changelog);
      rig_.state->seal();
      sealed_ = now_;
      if (below(2) == 0) return;
    }
    rig_.state->apply(std::vector(rig_.definitions.size(), rig_.end()));
    committed_ = *std::exchange(sealed_, std::nullopt);
  }

  void write(std::size_t store) {
    if (below(50) == 0) clock_ += below(8) * 10'000;
    write(store, id(store), below(3) == 0 ? std::nullopt : std::optional(key()));
  }

  void write(std::size_t store, RowId at, const std::optional<std::string>& value) {
    const Millis stamp = below(1000);
    if (store == Rig::kJoin) {
      // A write that is dropped uses up a sequence number, which the changelog cannot show.
      if (!value || now_[store].expired(at.time)) return;
      at.tail = ++now_[store].sequence;
      rig_.join().put(at.key, at.time, *value, stamp);
    } else if (below(2) == 0) {
      value ? slot(store, at).set(*value, stamp) : slot(store, at).erase(stamp);
    } else if (store == Rig::kTable) {
      value ? rig_.table().put(at.key, *value, stamp) : rig_.table().erase(at.key, stamp);
    } else if (store == Rig::kWindows) {
      value ? rig_.windows().put(at.key, at.time, *value, stamp) : rig_.windows().erase(at.key, at.time, stamp);
    } else {
      value ? rig_.sessions().put(at.key, at.tail, at.time, *value, stamp)
            : rig_.sessions().erase(at.key, at.tail, at.time, stamp);
    }
    now_[store].write(at, value, stamp);
  }

  // Leaves a pile of tombstones, in the buffer or in the engine.
  void churn(std::size_t store) {
    std::vector<RowId> ids(60);
    for (auto& each : ids) write(store, each = id(store), "churn");
    if (below(2) == 0) commit();
    for (const Row& row : now_[store].select([&](const RowId&) { return below(20) != 0; })) {
      write(store, row.id, std::nullopt);
    }
  }

  Slot<std::string> slot(std::size_t store, const RowId& at) {
    if (store == Rig::kTable) return rig_.table().slot(at.key);
    return store == Rig::kWindows ? rig_.windows().slot(at.key, at.time)
                                  : rig_.sessions().slot(at.key, at.tail, at.time);
  }

  void check_get(std::size_t store) {
    if (store == Rig::kJoin) return;
    const RowId at = id(store);
    std::vector<Row> found;
    if (const auto entry = slot(store, at); entry.exists()) found.push_back({at, entry.value(), entry.timestamp()});
    EXPECT_EQ(found, now_[store].select([&](const RowId& each) { return each == at; }));
  }

  std::pair<Scan<std::string>, std::vector<Row>> table_scan(Direction direction) {
    const Model& model = now_[Rig::kTable];
    const std::string from = key(2);
    const std::string to = key();
    if (below(2) == 0) {
      return {rig_.table().prefix(from, direction), model.select([&](auto& at) { return at.key.starts_with(from); })};
    }
    return {rig_.table().range(from, to, direction),
            model.select([&](auto& at) { return at.key >= from && at.key <= to; })};
  }

  std::pair<Scan<std::string>, std::vector<Row>> timed_scan(std::size_t store, Direction direction) {
    const std::string only = key(timed_key_size_);
    const Millis from = below(3) == 0 ? kEarliest : time();
    const Millis to = below(3) == 0 ? kLatest : time();
    const WindowStore<std::string> view(*rig_.state, store, rig_.codec);
    if (below(2) == 0) {
      auto rows = now_[store].select([&](auto& at) { return at.time >= from && at.time <= to; });
      std::stable_sort(rows.begin(), rows.end(), [](auto& left, auto& right) { return left.id.time < right.id.time; });
      return {view.by_time(from, to, direction), rows};
    }
    const bool sessions = store == Rig::kSessions;
    return {sessions ? rig_.sessions().find(only, from, to, direction) : view.fetch(only, from, to, direction),
            now_[store].select([&](auto& at) { return at.key == only && in_times(store, at, from, to); })};
  }

  static bool in_times(std::size_t store, const RowId& at, Millis from, Millis to) {
    return store == Rig::kTable || (at.time >= from && (store == Rig::kSessions ? at.tail : at.time) <= to);
  }

  void check_scan(std::size_t store) {
    const auto direction = below(2) == 0 ? Direction::kForward : Direction::kBackward;
    auto [scan, expected] = store == Rig::kTable ? table_scan(direction) : timed_scan(store, direction);
    if (direction == Direction::kBackward) std::reverse(expected.begin(), expected.end());
    std::vector<Row> found;
    while (const auto* item = scan.next()) found.push_back(row_of(*item));
    EXPECT_EQ(found, expected);
  }

  // Each step of a table's scan gives the next row as things then stand.
  void scan_while_writing() {
    const bool forward = below(2) == 0;
    auto scan = rig_.table().prefix("", forward ? Direction::kForward : Direction::kBackward);
    std::optional<RowId> last;
    while (true) {
      const auto ahead = now_[Rig::kTable].select([&](auto& at) { return !last || (forward ? at > last : at < last); });
      const auto* item = scan.next();
      ASSERT_EQ(item == nullptr, ahead.empty());
      if (item == nullptr) return;
      ASSERT_EQ(row_of(*item), forward ? ahead.front() : ahead.back());
      last = row_of(*item).id;
      if (below(3) == 0) write(Rig::kTable, *last, std::nullopt);
      if (below(2) == 0) write(Rig::kTable);
      if (below(10) == 0) commit();
    }
  }

  void check_pages(std::size_t store) {
    RowRange range{.from_time = below(2) == 0 ? kEarliest : time(),
                   .to_time = below(2) == 0 ? kLatest : time(),
                   .max_rows = static_cast<std::size_t>(1 + below(10)),
                   .max_bytes = static_cast<std::size_t>(below(30))};
    if (below(2) == 0) range.from_key = key(1);
    if (below(2) == 0) range.to_key = key(1);
    std::vector<Row> found;
    for (bool more = true; more; range.after = found.empty() ? RowId{} : found.back().id) {
      const RowPage page = rig_.state->reader(store)->read(range);
      ASSERT_LE(page.rows.size(), range.max_rows);
      ASSERT_FALSE(page.rows.empty() && (page.more || !found.empty()));
      found.insert(found.end(), page.rows.begin(), page.rows.end());
      more = page.more;
    }
    EXPECT_EQ(found, committed_[store].select([&](const RowId& at) {
      return at.key >= range.from_key.value_or("") && at.key <= range.to_key.value_or(at.key) &&
             in_times(store, at, range.from_time, range.to_time);
    }));
  }

  Rig rig_;
  std::mt19937 random_;
  std::int64_t timed_key_size_;
  Millis clock_ = 0;
  std::array<Model, 4> now_;
  std::array<Model, 4> committed_;
  std::optional<std::array<Model, 4>> sealed_;
  std::size_t committed_records_ = 0;  // In the changelog, before the sealed ones.
};

class StoreModel : public testing::TestWithParam<Kept> {};

INSTANTIATE_TEST_SUITE_P(Engines, StoreModel, testing::Values(Kept::kInRocksDb, Kept::kInMemory), name_of);

TEST_P(StoreModel, StoresAgreeWithIt) {
  for (unsigned seed = 1; seed <= 8; ++seed) {
    Trial trial(GetParam(), seed);
    for (int step = 0; step < 3000; ++step) {
      trial.step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
  }
}

}  // namespace
}  // namespace millrace::state
