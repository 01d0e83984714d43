#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

// Metrics are plain values, gathered when they are scraped, so the record path pays nothing for them.
namespace millrace::metrics {

inline constexpr const char* kContentType = "text/plain; version=0.0.4; charset=utf-8";

enum class Type : std::uint8_t { kCounter, kGauge, kHistogram };

class Histogram {
 public:
  // The buckets' inclusive upper bounds, rising. They must outlive it and its copies.
  explicit Histogram(std::span<const double> bounds) : bounds_(bounds), counts_(bounds.size() + 1) {}

  void observe(double value);
  // Takes in the observations of one with the same bounds.
  void add(const Histogram& other);

  [[nodiscard]] std::span<const double> bounds() const { return bounds_; }
  // Of each bucket alone. The last is of values above every bound.
  [[nodiscard]] const std::vector<std::uint64_t>& counts() const { return counts_; }
  [[nodiscard]] double sum() const { return sum_; }

 private:
  std::span<const double> bounds_;
  std::vector<std::uint64_t> counts_;
  double sum_ = 0;
};

using Labels = std::vector<std::pair<std::string, std::string>>;  // Values may be any bytes.

struct Sample {
  Labels labels;
  double value = 0;
  std::optional<Histogram> histogram;  // In place of the value, in a family of that type.
};

struct Family {
  std::string name;
  std::string help;
  Type type = Type::kGauge;
  std::vector<Sample> samples;
};

// This process's CPU time and memory, under the names that Prometheus' own clients use.
std::vector<Family> of_this_process();

// Prometheus' text format. Every sample also gets the `shared` labels.
std::string render(const std::vector<Family>& families, const Labels& shared = {});

}  // namespace millrace::metrics
