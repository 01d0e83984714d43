// `approxCountDistinct` on a stream: one row with a HyperLogLog sketch of Apache DataSketches, in that library's
// format.
#include <fmt/core.h>

#include <DataSketches/hll.hpp>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/collector.h"

namespace millrace::processors {
namespace {

using datasketches::hll_sketch;

// 16,384 registers of 6 bits take 12 KiB, and give a standard error of 0.8%.
constexpr std::uint8_t kLogRegisters = 14;
constexpr auto kRegisterType = datasketches::HLL_6;
constexpr std::size_t kRegisterBytes = std::size_t{12} * 1024;
constexpr std::size_t kMostRowBytes = kRegisterBytes + 256;

// It stays decoded in the store's cache, is updated there, and is encoded once for each commit that changed it.
class Sketch final : public expr::Opaque {
 public:
  explicit Sketch(hll_sketch sketch) : sketch_(std::move(sketch)) {}

  [[nodiscard]] const hll_sketch& get() const { return sketch_; }
  // The library's other estimate depends on the order of the values.
  [[nodiscard]] Value estimate() const { return Value::integer(std::llround(sketch_.get_composite_estimate())); }

  // Returns false only if that changed nothing.
  bool add(std::string_view value) const {
    const double before = sketch_.get_estimate();
    sketch_.update(value.data(), value.size());
    if (sketch_.get_estimate() != before) return true;
    // That estimate moves with every register, except after a union, when it is the composite one.
    return memory_bytes() >= kRegisterBytes && before == sketch_.get_composite_estimate();
  }

  [[nodiscard]] Value to_value() const override {
    const auto bytes = sketch_.serialize_compact();
    return Value::bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  [[nodiscard]] std::size_t memory_bytes() const override { return sketch_.get_updatable_serialization_bytes(); }

 private:
  mutable hll_sketch sketch_;
};

Value object_of(hll_sketch sketch) { return Value::opaque(std::make_unique<const Sketch>(std::move(sketch))); }
const Sketch& sketch_in(const Value& object) { return static_cast<const Sketch&>(object.as_opaque()); }

class SketchCollector final : public Collector {
 public:
  explicit SketchCollector(Collecting& shared) : shared_(shared), rows_(*shared.rows) {}

  void add(const Record& record, const Value& value, State& state) override {
    if (rows_.max_row_bytes() < kMostRowBytes) {
      throw expr::ValueError(
          fmt::format("a sketch takes up to {} bytes, but its changelog allows {}; raise that topic's "
                      "max.message.bytes and restart the workers",
                      kMostRowBytes, rows_.max_row_bytes()));
    }
    if (std::exchange(arrival_, shared_.arrival) != shared_.arrival) {
      additions_.clear();
      settled_ = 0;
    }
    const RowSet set = shared_.ensure_set(state, record.window);
    additions_.push_back({record.window, set, std::string(identity_of(value, scratch_))});
    // No estimate is longer, so the entry is sure to fit once it is settled.
    state.result = Value::integer(std::numeric_limits<std::int64_t>::max());
  }

  void settle(const std::optional<Window>& window, State& state) override {
    if (arrival_ != shared_.arrival || settled_ == additions_.size() || additions_[settled_].window != window) return;
    const Addition& addition = additions_[settled_++];
    const Value object = load(addition.set);
    if (sketch_in(object).add(addition.value)) rows_.put(addition.set, {}, object);
    state.result = sketch_in(object).estimate();
  }

  void merge(const Record& record, State& state, const State& other) override {
    const RowSet into = *shared_.set_of(state, record.window);
    const RowSet from = *shared_.set_of(other, record.window);
    datasketches::hll_union both(kLogRegisters);
    for (const RowSet& set : {into, from}) {
      const Value object = load(set);
      both.update(sketch_in(object).get());
    }
    const Value merged = object_of(both.get_result(kRegisterType));
    rows_.put(into, {}, merged);
    rows_.put(from, {}, {});
    state.result = sketch_in(merged).estimate();
  }

 private:
  struct Addition {
    std::optional<Window> window;
    RowSet set;
    std::string value;
  };

  Value load(const RowSet& set) {
    Value row = rows_.get(set, {});
    if (row.is(expr::Kind::kOpaque)) return row;
    if (row.is_null()) return object_of(hll_sketch(kLogRegisters, kRegisterType));
    Value object = object_of(hll_sketch::deserialize(row.text().data(), row.text().size()));
    rows_.keep_decoded(set, {}, object);
    return object;
  }

  Collecting& shared_;
  ValueRows& rows_;
  std::string scratch_;
  // A sketch cannot take a value back, so those of the record in hand wait here.
  std::int64_t arrival_ = -1;
  std::vector<Addition> additions_;
  std::size_t settled_ = 0;
};

}  // namespace

std::unique_ptr<Collector> make_sketch_collector(Collecting& shared) {
  return std::make_unique<SketchCollector>(shared);
}

}  // namespace millrace::processors
