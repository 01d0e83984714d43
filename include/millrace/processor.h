#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "millrace/stores.h"

namespace millrace {

enum class Clock : std::uint8_t { kStreamTime, kWallClock };
enum class TimerId : std::uint64_t {};

namespace detail {

class AnyContext {
 public:
  virtual ~AnyContext() = default;
  virtual void forward(AnyRecord record, std::optional<std::string_view> child) = 0;
  virtual AnyStore& store(std::string_view name, Store::Kind kind) = 0;
  virtual TimerId schedule(Clock clock, Duration interval, std::function<void(Timestamp)> fire) = 0;
  virtual void cancel(TimerId timer) = 0;
  virtual void commit() = 0;
  [[nodiscard]] virtual std::optional<Timestamp> stream_time() const = 0;
  [[nodiscard]] virtual Timestamp wall_clock() const = 0;
  [[nodiscard]] virtual std::string param(const std::string& name) const = 0;
  [[nodiscard]] virtual int partition() const = 0;
  [[nodiscard]] virtual std::optional<Position> position() const = 0;
};

}  // namespace detail

// A processor's place in its task. It is a handle that may be copied and kept, but used only during the processor's
// constructor, `process` and timers.
template <typename KOut, typename VOut>
class Context {
 public:
  explicit Context(detail::AnyContext& context) : context_(&context) {}

  // Runs the steps that follow, depth first. Not from the constructor.
  void forward(Record<KOut, VOut> record) const { context_->forward(detail::erased(std::move(record)), std::nullopt); }
  // Only to the next step that is `named` so, which may take other types: see Stream::as.
  template <typename K = KOut, typename V = VOut>
  void forward_to(std::string_view child, Record<K, V> record) const {
    context_->forward(detail::erased(std::move(record)), child);
  }

  // These throw unless ProcessorOptions has a store of that name and kind.
  template <typename K, typename V>
  [[nodiscard]] KeyValueStore<K, V> key_value_store(std::string_view name) const {
    return KeyValueStore<K, V>(context_->store(name, Store::Kind::kKeyValue));
  }
  template <typename K, typename V>
  [[nodiscard]] WindowStore<K, V> window_store(std::string_view name) const {
    return WindowStore<K, V>(context_->store(name, Store::Kind::kWindow));
  }
  template <typename K, typename V>
  [[nodiscard]] SessionStore<K, V> session_store(std::string_view name) const {
    return SessionStore<K, V>(context_->store(name, Store::Kind::kSession));
  }

  // Calls `fire` with the clock's time once every interval, between records. Beats that were missed are skipped. By
  // stream time, beats fall on multiples of the interval, and the first comes with the task's first record.
  TimerId schedule(Clock clock, Duration interval, std::function<void(Timestamp)> fire) const {
    return context_->schedule(clock, interval, std::move(fire));
  }
  void cancel(TimerId timer) const { context_->cancel(timer); }

  // Asks for a commit after the batch of records in hand, without waiting for the commit interval.
  void commit() const { context_->commit(); }

  // The latest event time that the task has seen.
  [[nodiscard]] std::optional<Timestamp> stream_time() const { return context_->stream_time(); }
  [[nodiscard]] Timestamp wall_clock() const { return context_->wall_clock(); }
  [[nodiscard]] int partition() const { return context_->partition(); }
  // As Topology::param. Read it in the constructor, not for each record.
  [[nodiscard]] std::string param(const std::string& name) const { return context_->param(name); }
  // Of the input that is being processed; empty in a timer.
  [[nodiscard]] std::optional<Position> position() const { return context_->position(); }

 private:
  detail::AnyContext* context_;
};

// Each task constructs its own, on its own thread, once its stores are restored; and again after each move or restart.
// So whatever must last belongs in a store. The constructor takes a Context, and then the arguments that were given
// with the processor's type. An exception from `process` or a timer goes to `onError`; what was written before it
// stays.
template <typename KIn, typename VIn, typename KOut = KIn, typename VOut = VIn>
class Processor {
 public:
  using InputKey = KIn;
  using InputValue = VIn;
  using OutputKey = KOut;
  using OutputValue = VOut;
  using Context = millrace::Context<KOut, VOut>;

  virtual ~Processor() = default;
  virtual void process(Record<KIn, VIn> record) = 0;
};

struct ProcessorOptions {
  std::vector<Store> stores = {};
  std::vector<std::string> reads = {};  // Other steps' stores, and global tables'. It cannot write to them.
  bool keeps_key = false;               // A promise that spares later stateful steps a repartition.
};

namespace detail {

using Handler = std::function<void(const RecordView&)>;
using MakeProcessor = std::function<Handler(AnyContext&)>;

template <typename P, typename... Arguments>
MakeProcessor maker(Arguments... arguments) {
  return [... arguments = std::move(arguments)](AnyContext& context) -> Handler {
    using K = typename P::InputKey;
    using V = typename P::InputValue;
    const std::shared_ptr<Processor<K, V, typename P::OutputKey, typename P::OutputValue>> processor =
        std::make_shared<P>(typename P::Context(context), arguments...);
    return [processor](const RecordView& record) { processor->process(typed<K, V>(record)); };
  };
}

struct Registration {
  std::string name;
  ProcessorOptions options;
  std::function<MakeProcessor(const Json& config)> configure;
};

}  // namespace detail

// The processors that a manifest's `process` steps may name.
class Processors {
 public:
  // P is constructed from a Context and, if it takes one, the step's `config` as Json.
  template <typename P>
  Processors& add(std::string name, ProcessorOptions options = {}) {
    registrations_.push_back({std::move(name), std::move(options), []([[maybe_unused]] const Json& config) {
                                if constexpr (std::is_constructible_v<P, typename P::Context, const Json&>) {
                                  return detail::maker<P>(config);
                                } else {
                                  return detail::maker<P>();
                                }
                              }});
    return *this;
  }

 private:
  friend struct detail::Access;
  std::vector<detail::Registration> registrations_;
};

}  // namespace millrace
