#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "millrace/detail_flow.h"

namespace millrace {

// What `aggregate_fields` computes: a JSON object with one result for each field. docs/aggregates.md has the rules.
//
//   Fields<std::string, Bid>().count("bids").count("large").where(is_large).top_n("best", 10, price_of, bidder_of)
//
// Each function is `f(value)` or `f(key, value)`. It may give a std::optional, and a field passes over empty ones.
template <typename K, typename V>
class Fields {
  using Kind = detail::FieldKind;

 public:
  Fields& count(std::string name) { return add({std::move(name), Kind::kCount}); }
  // Counts the records for which `of` is not empty.
  Fields& count(std::string name, auto of) { return add({std::move(name), Kind::kCount, function(std::move(of))}); }
  Fields& sum(std::string name, auto of) { return add({std::move(name), Kind::kSum, function(std::move(of))}); }
  Fields& avg(std::string name, auto of) { return add({std::move(name), Kind::kAvg, function(std::move(of))}); }
  Fields& min(std::string name, auto of) { return add({std::move(name), Kind::kMin, function(std::move(of))}); }
  Fields& max(std::string name, auto of) { return add({std::move(name), Kind::kMax, function(std::move(of))}); }
  Fields& first(std::string name, auto of) { return add({std::move(name), Kind::kFirst, function(std::move(of))}); }
  Fields& last(std::string name, auto of) { return add({std::move(name), Kind::kLast, function(std::move(of))}); }

  Fields& min_by(std::string name, auto by, auto value) {
    return add({std::move(name), Kind::kMinBy, function(std::move(value)), function(std::move(by))});
  }
  Fields& max_by(std::string name, auto by, auto value) {
    return add({std::move(name), Kind::kMaxBy, function(std::move(value)), function(std::move(by))});
  }
  Fields& top_n(std::string name, std::size_t count, auto by, auto value) {
    return add({std::move(name), Kind::kTopN, function(std::move(value)), function(std::move(by)), count});
  }
  Fields& bottom_n(std::string name, std::size_t count, auto by, auto value) {
    return add({std::move(name), Kind::kBottomN, function(std::move(value)), function(std::move(by)), count});
  }
  Fields& collect(std::string name, auto value, std::size_t limit) {
    return add({std::move(name), Kind::kCollect, function(std::move(value)), {}, limit});
  }

  Fields& count_distinct(std::string name, auto of) {
    return add({std::move(name), Kind::kCountDistinct, function(std::move(of))});
  }
  Fields& approx_count_distinct(std::string name, auto of) {
    return add({std::move(name), Kind::kApproxCountDistinct, function(std::move(of))});
  }
  // `p` is from 0 to 100.
  Fields& percentile(std::string name, auto of, double p) {
    return add({std::move(name), Kind::kPercentile, function(std::move(of)), {}, 1, p});
  }

  // The field that was added last takes only the records for which `keep(value)` holds.
  Fields& where(auto keep) {
    if (fields_.empty() || fields_.back().where) {
      throw std::invalid_argument("`where` must directly follow the field that it applies to");
    }
    fields_.back().where = detail::predicate<K, V>(std::move(keep));
    return *this;
  }

 private:
  template <typename, typename, typename>
  friend class GroupedStream;

  static detail::Function function(auto map) { return detail::function<K, V>(std::move(map)); }
  Fields& add(detail::Field field) {
    fields_.push_back(std::move(field));
    return *this;
  }

  std::vector<detail::Field> fields_;
};

}  // namespace millrace
