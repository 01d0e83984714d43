#include "common/base/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "common/base/cpu_time.h"
#include "common/base/text.h"

namespace millrace::metrics {
namespace {

prometheus::MetricType convert(Type type) {
  if (type == Type::kHistogram) return prometheus::MetricType::Histogram;
  return type == Type::kCounter ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
}

// The serializer adds the bucket for +Inf.
prometheus::ClientMetric::Histogram convert(const Histogram& histogram) {
  prometheus::ClientMetric::Histogram out{.sample_sum = histogram.sum()};
  for (std::size_t i = 0; i < histogram.counts().size(); ++i) {
    out.sample_count += histogram.counts()[i];
    if (i < histogram.bounds().size()) out.bucket.push_back({out.sample_count, histogram.bounds()[i]});
  }
  return out;
}

prometheus::ClientMetric convert(const Sample& sample, const Labels& shared) {
  prometheus::ClientMetric out;
  for (const Labels* labels : {&shared, &sample.labels}) {
    // For one value that is not UTF-8, Prometheus would refuse the whole scrape.
    for (const auto& [name, value] : *labels) out.label.push_back({name, spec::printable(value)});
  }
  out.counter.value = sample.value;
  out.gauge.value = sample.value;
  if (sample.histogram) out.histogram = convert(*sample.histogram);
  return out;
}

}  // namespace

void Histogram::observe(double value) {
  ++counts_[static_cast<std::size_t>(std::lower_bound(bounds_.begin(), bounds_.end(), value) - bounds_.begin())];
  sum_ += value;
}

void Histogram::add(const Histogram& other) {
  for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) counts_[bucket] += other.counts_.at(bucket);
  sum_ += other.sum_;
}

std::vector<Family> of_this_process() {
  Family cpu{"process_cpu_seconds_total", "User and system time.", Type::kCounter};
  cpu.samples.push_back({.value = std::chrono::duration<double>(process_cpu_time()).count()});
  Family memory{"process_resident_memory_bytes", "Resident memory.", Type::kGauge};
  double mapped_pages = 0;
  double resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    memory.samples.push_back({.value = resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE))});
  }
  return {std::move(cpu), std::move(memory)};
}

std::string render(const std::vector<Family>& families, const Labels& shared) {
  std::vector<prometheus::MetricFamily> converted;
  converted.reserve(families.size());
  for (const Family& family : families) {
    auto& out = converted.emplace_back(prometheus::MetricFamily{family.name, family.help, convert(family.type), {}});
    for (const Sample& sample : family.samples) out.metric.push_back(convert(sample, shared));
  }
  return prometheus::TextSerializer().Serialize(converted);
}

}  // namespace millrace::metrics
