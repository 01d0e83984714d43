#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/base/duration.h"
#include "worker/engine/task_engine.h"
#include "worker/frontend/dsl/call.h"
#include "worker/frontend/dsl/user_store.h"
#include "worker/plan/names.h"

namespace millrace::detail {
namespace {

using expr::Value;

struct Recipe {
  topology::Origin at;
  MakeProcessor make;
  std::set<std::string, std::less<>> own_stores;
  bool keeps_key = false;
  bool plain = false;
};

class UserProcessor final : public processors::Processor, public AnyContext {
 public:
  UserProcessor(topology::UserContext& context, std::shared_ptr<const Recipe> recipe)
      : context_(context), recipe_(std::move(recipe)), now_(std::max<Millis>(context.stream_time(), 0)) {
    try {
      faults_.in_user_code([this] { handle_ = recipe_->make(*this); });
    } catch (const expr::ValueError& error) {
      throw topology::RecordFailure(
          fmt::format("{}: the processor cannot start: {}", place_of(recipe_->at), error.what()));
    }
  }

  void process(const topology::Record& record) override {
    input_ = &record;
    run(record.timestamp, record.window, [&] { handle_(Access::view(record)); });
  }

 private:
  template <typename Call>
  void run(Millis now, const std::optional<topology::Window>& window, const Call& call) {
    now_ = now;
    window_ = window;
    faults_.in_user_code(call);
  }

  [[nodiscard]] Value outgoing(const Datum& datum) const {
    const Value& value = Access::value(datum);
    return recipe_->plain && value.is(expr::Kind::kOpaque) ? value.as_opaque().to_value() : value;
  }

  void forward(AnyRecord any, std::optional<std::string_view> child) override {
    faults_.throw_if_any();  // Under atLeastOnce a result cannot be taken back.
    if (!handle_) throw expr::ValueError("it can forward only from `process` and from timers");
    if (any.timestamp < 0) throw expr::ValueError(fmt::format("forwarded the negative timestamp {}", any.timestamp));
    topology::OwnedHeaders headers;
    topology::Record record{.key = outgoing(any.key), .value = outgoing(any.value), .timestamp = any.timestamp};
    if (input_ != nullptr) {
      record.origin = input_->origin;
      record.only_deletes = input_->only_deletes && record.value.is_null();
    }
    if (!any.headers.empty()) {
      headers.assign(views_of(any.headers));
      record.headers = &headers;
    }
    if (any.window) {
      record.window = {any.window->start, any.window->end};
    } else if (recipe_->keeps_key) {
      record.window = window_;
    }
    faults_.in_engine([&] { child ? context_.forward_to_child(*child, record) : context_.forward(record); });
  }

  AnyStore& store(std::string_view name, Store::Kind kind) override {
    const topology::StoreSpec* spec = context_.store_spec(name);
    if (spec == nullptr)
      throw expr::ValueError(fmt::format("it has no store {:?}; add that to its ProcessorOptions", name));
    std::unique_ptr<AnyStore>& opened = stores_[{spec, kind}];
    if (!opened) opened = open_store({context_, *spec, recipe_->own_stores.contains(name), now_, faults_}, kind);
    return *opened;
  }

  TimerId schedule(Clock clock, Duration interval, std::function<void(Timestamp)> fire) override {
    const auto by = clock == Clock::kStreamTime ? topology::TimerClock::kStreamTime : topology::TimerClock::kWallClock;
    return TimerId{context_.schedule(by, bounded_ms(interval), [this, fire = std::move(fire)](Millis now) {
      input_ = nullptr;
      run(now, std::nullopt, [&] { fire(now); });
    })};
  }

  void cancel(TimerId timer) override { context_.cancel(static_cast<std::uint64_t>(timer)); }

  void commit() override { context_.request_commit(); }

  [[nodiscard]] std::optional<Timestamp> stream_time() const override {
    const Millis time = context_.stream_time();
    return time == processors::kNoTime ? std::nullopt : std::optional(time);
  }
  [[nodiscard]] Timestamp wall_clock() const override { return context_.wall_clock(); }
  [[nodiscard]] std::string param(const std::string& name) const override { return param_in(context_.params(), name); }
  [[nodiscard]] int partition() const override { return context_.partition(); }
  [[nodiscard]] std::optional<Position> position() const override {
    const std::optional<topology::Position> at = context_.position();
    return at ? std::optional(Position{std::string(at->topic), at->partition, at->offset}) : std::nullopt;
  }

  topology::UserContext& context_;
  std::shared_ptr<const Recipe> recipe_;
  const topology::Record* input_ = nullptr;  // Null in a timer, and valid only in `run`.
  Millis now_;
  std::optional<topology::Window> window_;
  EngineFaults faults_;
  std::map<std::pair<const topology::StoreSpec*, Store::Kind>, std::unique_ptr<AnyStore>> stores_;
  Handler handle_;  // Last, so that the user's destructor still has the rest.
};

}  // namespace

topology::UserStep user_step(const topology::Origin& at, MakeProcessor make, const ProcessorOptions& options,
                             bool plain) {
  topology::UserStep step{.stores = options.reads, .keeps_key = options.keeps_key};
  auto recipe = std::make_shared<Recipe>(Recipe{at, std::move(make), {}, options.keeps_key, plain});
  for (const Store& store : options.stores) {
    step.own_stores.push_back(spec_of(at, store));
    recipe->own_stores.insert(store.options.name);
  }
  step.make = [recipe](topology::UserContext& context) { return std::make_unique<UserProcessor>(context, recipe); };
  return step;
}

}  // namespace millrace::detail
