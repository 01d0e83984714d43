#include "worker/frontend/dsl/user_store.h"

#include <fmt/format.h>

#include <functional>

#include "common/base/duration.h"
#include "worker/engine/processors/entry_store.h"
#include "worker/plan/lifetime.h"

namespace millrace::detail {
namespace {

class UserEngine final : public state::ByteStore {
 public:
  explicit UserEngine(std::unique_ptr<StoreEngine> engine) : engine_(std::move(engine)) {}

  bool get(std::string_view key, std::string& value) const override {
    std::optional<std::string> found = engine_->get(key);
    if (found) value = std::move(*found);
    return found.has_value();
  }
  void scan(std::string_view from, std::string_view to, state::Direction direction,
            const Visitor& visit) const override {
    engine_->scan(from, to, direction == state::Direction::kBackward, visit);
  }
  void put(std::string_view key, std::string_view value) override { engine_->put(key, value); }
  void erase(std::string_view key) override { engine_->erase(key); }
  void erase_range(std::string_view from, std::string_view to) override { engine_->erase_range(from, to); }
  void commit() override { engine_->commit(); }
  void persist(bool wait) override { engine_->persist(wait); }

 private:
  std::unique_ptr<StoreEngine> engine_;
};

state::StoreKind kind_of(Store::Kind kind) {
  if (kind == Store::Kind::kKeyValue) return state::StoreKind::kKeyValue;
  return kind == Store::Kind::kWindow ? state::StoreKind::kWindow : state::StoreKind::kSession;
}

state::Direction direction_of(Direction direction) {
  return direction == Direction::kAscending ? state::Direction::kForward : state::Direction::kBackward;
}

std::optional<topology::Window> window_of(const std::optional<Window>& window) {
  return window ? std::optional(topology::Window{window->start, window->end}) : std::nullopt;
}

class TaskStore final : public AnyStore {
 public:
  explicit TaskStore(const StoreUse& use) : use_(use), entries_(use.context, use.spec) {}

  Datum get(const Datum& key, const std::optional<Window>& window) override {
    refuse_with_duplicates("get");
    const std::string bytes = encode(key);
    const processors::EntryItem* item = use_.faults.in_engine([&] { return entries_.get(bytes, window_of(window)); });
    return item == nullptr ? Datum() : Access::datum(item->value.visible());
  }

  void put(const Datum& key, const std::optional<Window>& window, const Datum& value) override {
    if (!use_.writable) {
      throw expr::ValueError(
          fmt::format("the store {} is another step's, and can only be read", use_.spec.definition.name));
    }
    if (window && (window->start < 0 || window->end < window->start)) {
      throw expr::ValueError(fmt::format("{} to {} is no window", window->start, window->end));
    }
    if (value.is_null()) refuse_with_duplicates("erase");
    const std::string bytes = encode(key);
    use_.faults.in_engine([&] {
      expr::Value stored = entries_.storable(bytes, Access::value(value));
      if (use_.spec.definition.keeps_duplicates) return entries_.append(bytes, std::move(stored), window->start);
      entries_.put(bytes, window_of(window), std::move(stored), use_.now);
    });
  }

  void range(const Datum& from, const Datum& to, Direction direction, const Visitor& visit) override {
    const std::string first = from.is_null() ? "" : encode(from);
    const std::optional<std::string> end = to.is_null() ? std::nullopt : std::optional(encode(to) + '\0');
    if (end && *end <= first) return;
    run([&] { return entries_.scan_keys(first, end, direction_of(direction)); }, visit);
  }

  void prefix(std::string_view bytes, Direction direction, const Visitor& visit) override {
    run([&] { return entries_.scan(bytes, bytes, direction_of(direction)); }, visit);
  }

  void windows(const Datum& key, Timestamp from, Timestamp to, Direction direction, const Visitor& visit) override {
    const std::string bytes = encode(key);
    run(
        [&] {
          return use_.spec.definition.schema().has_window_size()
                     ? entries_.scan_windows(bytes, from, to, direction_of(direction))
                     : entries_.scan_sessions(bytes, from, to);
        },
        visit);
  }

  void all_windows(Timestamp from, Timestamp to, Direction direction, const Visitor& visit) override {
    run([&] { return entries_.scan_around(from, to, direction_of(direction)); }, visit,
        [&](const state::EntryId& id) { return from <= id.time && id.time <= to; });
  }

 private:
  class Entries final : public processors::EntryStore {
   public:
    using EntryStore::EntryStore;
    [[nodiscard]] processors::EntryScan scan_keys(std::string_view from, std::optional<std::string_view> end,
                                                  state::Direction direction) const {
      return processors::EntryScan(store().scan_keys(from, end, direction));
    }
    [[nodiscard]] processors::EntryScan scan_around(Millis from, Millis to, state::Direction direction) const {
      return processors::EntryScan(store().scan_around(from, to, direction));
    }
  };

  void refuse_with_duplicates(std::string_view method) const {
    if (!use_.spec.definition.keeps_duplicates) return;
    throw expr::ValueError(fmt::format("the store {} keeps duplicates, and so has no `{}`; use `put` and `fetch`",
                                       use_.spec.definition.name, method));
  }

  std::string encode(const Datum& key) {
    if (key.is_null()) throw expr::ValueError("a store's key cannot be null");
    return use_.faults.in_engine([&] { return std::string(entries_.encode_key(Access::value(key))); });
  }

  template <typename Open>
  void run(const Open& open, const Visitor& visit, const std::function<bool(const state::EntryId&)>& wanted = {}) {
    processors::EntryScan scan = use_.faults.in_engine(open);
    while (const processors::EntryItem* item = use_.faults.in_engine([&] { return scan.next(); })) {
      if ((wanted && !wanted(item->id())) || item->key.starts_with(state::kNotePrefix)) continue;
      const auto [start, end] = use_.spec.definition.window_of(item->id()).value_or(state::WindowBounds());
      // Decoding a key may need the schema registry.
      const Datum key =
          use_.faults.in_engine([&] { return Access::datum(use_.spec.key_format->decode(item->key).owned()); });
      if (!visit(key, Window{start, end}, Access::datum(item->value.visible()))) return;
    }
  }

  StoreUse use_;
  Entries entries_;
};

class GlobalStore final : public AnyStore {
 public:
  explicit GlobalStore(const StoreUse& use) : use_(use), reader_(processors::stored_view(use.spec)(use.context)) {}

  Datum get(const Datum& key, const std::optional<Window>& /*window*/) override {
    return use_.faults.in_engine([&] { return Access::datum(reader_->get({.key = Access::value(key)}).value); });
  }
  void put(const Datum&, const std::optional<Window>&, const Datum&) override { refuse(); }
  void range(const Datum&, const Datum&, Direction, const Visitor&) override { refuse(); }
  void prefix(std::string_view, Direction, const Visitor&) override { refuse(); }
  void windows(const Datum&, Timestamp, Timestamp, Direction, const Visitor&) override { refuse(); }
  void all_windows(Timestamp, Timestamp, Direction, const Visitor&) override { refuse(); }

 private:
  [[noreturn]] void refuse() const {
    throw expr::ValueError(
        fmt::format("the store {} is a global table's, and has only `get`", use_.spec.definition.name));
  }

  StoreUse use_;
  std::unique_ptr<processors::TableReader> reader_;
};

}  // namespace

topology::StoreOptions options_of(const StoreOptions& options) {
  topology::StoreOptions adapted{
      .name = options.name,
      .engine = options.in_memory ? state::StoreEngine::kMemory : state::StoreEngine::kRocksDb,
      .logged = options.changelog,
      .renamed_from = options.renamed_from};
  if (options.ttl) adapted.lifetime.ttl = bounded_ms(*options.ttl);
  if (options.history) adapted.lifetime.history = bounded_ms(*options.history);
  if (options.engine) {
    adapted.open_engine = [open = options.engine](const std::string& folder) {
      std::unique_ptr<StoreEngine> engine = open(folder);
      return engine ? std::make_unique<UserEngine>(std::move(engine)) : nullptr;
    };
  }
  return adapted;
}

topology::StoreSpec spec_of(const topology::Origin& at, const Store& store) {
  const topology::StoreOptions options = options_of(store.options);
  topology::refuse_lifetime(at, options.lifetime, "a processor's store", "erase its entries from a timer");
  if (store.kind != Store::Kind::kKeyValue &&
      (store.window_size < Duration::zero() || store.retention < std::max(store.window_size, Duration(1)))) {
    throw topology::BuildError(at, fmt::format("the store {} would keep nothing", options.name),
                               "give it a retention above 0, and at least as long as its windows");
  }
  topology::StoreSpec spec =
      topology::key_value_store(options.name, format_of(store.key_format), format_of(store.value_format));
  state::StoreDefinition& definition = spec.definition;
  definition.kind = kind_of(store.kind);
  definition.engine = options.engine;
  definition.logged = options.logged;
  definition.renamed_from = options.renamed_from;
  definition.open_engine = options.open_engine;
  definition.retention_ms = bounded_ms(store.retention);
  definition.window_size_ms = bounded_ms(store.window_size);
  definition.keeps_duplicates = store.keeps_duplicates && store.kind == Store::Kind::kWindow;
  definition.indexed_by_time = false;
  return spec;
}

std::unique_ptr<AnyStore> open_store(const StoreUse& use, Store::Kind kind) {
  const std::string& name = use.spec.definition.name;
  if (use.spec.definition.kind != kind_of(kind))
    throw expr::ValueError(fmt::format("the store {} is of another kind", name));
  if (use.context.store(name).global) return std::make_unique<GlobalStore>(use);
  return std::make_unique<TaskStore>(use);
}

}  // namespace millrace::detail
