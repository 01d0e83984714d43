#include "tests/bench/tool/datasets.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "tests/bench/tool/nexmark.h"
#include "tests/bench/tool/source.h"

namespace millrace::bench {
namespace {

constexpr std::array kCountries{"DE", "US", "BR", "IN", "JP", "FR", "NG", "AU"};

template <std::size_t Count>
const char* any_of(Source& source, const std::array<const char*, Count>& choices) {
  return choices.at(static_cast<std::size_t>(source.below(Count)));
}

std::string order(Source& source, const Shape& shape, std::int64_t id, std::string_view customer, Millis placed_at) {
  std::string value = fmt::format(
      R"({{"id":{},"customer":"{}","product":"sku-{}","quantity":{},"cents":{},"currency":"EUR","country":"{}",)"
      R"("placedAt":{})",
      id, customer, source.below(65'536), 1 + source.below(4), source.below(30'000), any_of(source, kCountries),
      placed_at);
  if (shape.padding > 0) value += fmt::format(R"(,"note":"{}")", source.letters(shape.padding));
  return value += '}';
}

std::string any_customer(Source& source, const Shape& shape) {
  return fmt::format("customer-{}", source.below(shape.keys));
}

// By customer, and up to 2 s out of order.
void orders(const Shape& shape, const Emit& emit) {
  Source source(shape);
  for (std::int64_t id = 0; id < shape.records; ++id) {
    const std::string customer = any_customer(source, shape);
    const Millis time = source.time_of(id) - source.below(2000);
    emit("orders", customer, order(source, shape, id, customer, time), time);
  }
}

// Avro's encoding of a number that is not negative.
void append_avro(std::string& bytes, std::int64_t number) {
  auto rest = static_cast<std::uint64_t>(number) << 1U;
  for (; rest >= 0x80; rest >>= 7U) bytes += static_cast<char>(rest | 0x80U);
  bytes += static_cast<char>(rest);
}

void append_avro(std::string& bytes, std::string_view text) {
  append_avro(bytes, std::ssize(text));
  bytes += text;
}

// By customer, in the schema ORDER of tests/bench/schemas.py, whose id is 1.
void avro_orders(const Shape& shape, const Emit& emit) {
  Source source(shape);
  std::string value;
  for (std::int64_t id = 0; id < shape.records; ++id) {
    const std::string customer = any_customer(source, shape);
    const bool has_coupon = source.below(4) == 0;
    value.assign({0, 0, 0, 0, 1});
    append_avro(value, id);
    append_avro(value, customer);
    append_avro(value, fmt::format("sku-{}", source.below(65'536)));
    append_avro(value, 1 + source.below(4));
    append_avro(value, source.below(30'000));
    append_avro(value, source.below(3));
    append_avro(value, any_of(source, kCountries));
    append_avro(value, source.time_of(id));
    append_avro(value, has_coupon ? 1 : 0);
    if (has_coupon) append_avro(value, source.letters(8));
    emit("orders", customer, value, source.time_of(id));
  }
}

// Two tables. Every 20th record is a customer's row, and a third of those change an earlier one. A quarter of the other
// records change one of the last 10,000 orders, and one such change in ten gives the order to another customer.
void orders_and_customers(const Shape& shape, const Emit& emit) {
  static constexpr std::array kTiers{"basic", "silver", "gold"};
  static constexpr std::array kLaterStates{"paid", "packed", "shipped"};
  Source source(shape);
  std::int64_t customers = 0;
  std::vector<std::int64_t> owners;  // Of each order.
  for (std::int64_t record = 0; record < shape.records; ++record) {
    const Millis time = source.time_of(record);
    if (record % 20 == 0) {
      const std::int64_t id = record % 60 == 40 ? source.below(customers) : customers++;
      const std::string name = source.letters(12);
      const char* const country = any_of(source, kCountries);
      emit("customers", fmt::format("customer-{}", id),
           fmt::format(R"({{"name":"{}","country":"{}","tier":"{}"}})", name, country, any_of(source, kTiers)), time);
      continue;
    }
    const bool is_new = owners.empty() || source.below(4) != 0;
    const auto age = is_new ? 0 : source.below(std::min<std::int64_t>(std::ssize(owners), 10'000));
    if (is_new) owners.emplace_back();
    const std::size_t id = owners.size() - 1 - static_cast<std::size_t>(age);
    if (is_new || source.below(10) == 0) owners[id] = source.below(customers);
    const char* const status = is_new ? "placed" : any_of(source, kLaterStates);
    emit("orders", fmt::format("order-{}", id),
         fmt::format(R"({{"customer":"customer-{}","cents":{},"status":"{}","changedAt":{}}})", owners[id],
                     source.below(30'000), status, time),
         time);
  }
}

// By order. Every other record pays for one of the orders of the last 5 s, so some are paid twice and some never.
void orders_and_payments(const Shape& shape, const Emit& emit) {
  Source source(shape);
  for (std::int64_t record = 0; record < shape.records; ++record) {
    const Millis time = source.time_of(record);
    const std::int64_t id = record / 2;
    if (record % 2 == 0) {
      emit("orders", fmt::format("order-{}", id), order(source, shape, id, any_customer(source, shape), time), time);
      continue;
    }
    const std::int64_t paid = id - source.below(1 + std::min(id, 5 * shape.per_second / 2));
    emit("payments", fmt::format("order-{}", paid),
         fmt::format(R"({{"id":{},"order":{},"cents":{},"method":"card","paidAt":{}}})", id, paid, source.below(30'000),
                     time),
         time);
  }
}

// Ten words each. A word's frequency falls with its rank, as in natural text.
void lines(const Shape& shape, const Emit& emit) {
  Source source(shape);
  std::vector<std::string> words;
  for (std::int64_t rank = 0; rank < shape.keys; ++rank) {
    words.push_back(source.letters(static_cast<std::size_t>(3 + source.below(7))));
  }
  for (std::int64_t id = 0; id < shape.records; ++id) {
    std::string text;
    for (int word = 0; word < 10; ++word) {
      if (word > 0) text += ' ';
      text += words.at(static_cast<std::size_t>(std::pow(shape.keys, source.fraction())) - 1);
    }
    emit("lines", std::to_string(id), fmt::format(R"({{"id":{},"text":"{}"}})", id, text), source.time_of(id));
  }
}

// Exactly `keys` devices, which turn up at an even pace and in no order. The other records repeat one at random.
void visits(const Shape& shape, const Emit& emit) {
  constexpr std::uint32_t kScatter = 2'654'435'761;  // Odd, so no two numbers give the same name.
  Source source(shape);
  std::int64_t seen = 0;
  for (std::int64_t id = 0; id < shape.records; ++id) {
    const bool is_new = seen * shape.records <= id * shape.keys;
    const auto device = static_cast<std::uint32_t>(is_new ? seen++ : source.below(seen));
    emit("visits", fmt::format("device-{:08x}", device * kScatter),
         fmt::format(R"({{"id":{},"page":"/products/{}","millis":{}}})", id, source.below(10'000), source.below(900)),
         source.time_of(id));
  }
}

}  // namespace

void generate(const std::string& dataset, const Shape& shape, const Emit& emit) {
  if (dataset == "orders") {
    orders(shape, emit);
  } else if (dataset == "orders-and-payments") {
    orders_and_payments(shape, emit);
  } else if (dataset == "avro-orders") {
    avro_orders(shape, emit);
  } else if (dataset == "orders-and-customers") {
    orders_and_customers(shape, emit);
  } else if (dataset == "lines") {
    lines(shape, emit);
  } else if (dataset == "visits") {
    visits(shape, emit);
  } else if (dataset == "bids-by-auction") {
    generate_nexmark(NexmarkTopics::kBidsByAuction, shape, emit);
  } else if (dataset == "bids-by-bidder") {
    generate_nexmark(NexmarkTopics::kBidsByBidder, shape, emit);
  } else if (dataset == "auctions-and-bids") {
    generate_nexmark(NexmarkTopics::kAuctionsAndBids, shape, emit);
  } else {
    throw std::invalid_argument("there is no dataset " + dataset);
  }
}

}  // namespace millrace::bench
