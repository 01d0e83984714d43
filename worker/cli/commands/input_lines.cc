#include "worker/cli/commands/input_lines.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <utility>

namespace millrace::cli {

InputLines::InputLines(const std::string& path, RecordParser& parser, std::function<void()> before_waiting)
    : path_(path), parser_(parser), reader_(path, std::move(before_waiting)) {}

std::optional<std::string_view> InputLines::next() {
  if (taken_ == 0) {
    ++read_;
    const std::optional<std::string_view> line = reader_.next();
    // Standard input may never end.
    if (!line || path_ == "-" || trimmed_line(*line).empty() || parser_.format_at(*line) != InputFormat::kKcat) {
      return line;
    }
    merge_from(*line);
  }
  return taken_ < merged_.size() ? std::optional<std::string_view>(merged_[taken_++].text) : std::nullopt;
}

void InputLines::merge_from(std::string_view first) {
  // A record's place is the latest time in its partition so far, so each partition keeps its order.
  std::map<std::pair<std::string, std::int64_t>, Millis> latest;
  std::size_t bytes = 0;
  for (std::optional<std::string_view> line = first; line; ++read_, line = reader_.next()) {
    if (trimmed_line(*line).empty()) continue;
    bytes += sizeof(Line) + line->size();
    if (bytes > kMaxMergedBytes) {
      throw std::runtime_error("a file from kcat may have 256 MiB; sort a larger one by ts, and pipe it to --input -");
    }
    const KcatRecord record = parse_kcat_line(trimmed_line(*line));
    Millis& place = latest[{record.topic, record.partition}];
    place = std::max(place, record.timestamp.value_or(0));
    merged_.push_back({place, read_, std::string(*line)});
  }
  std::ranges::stable_sort(merged_, {}, &Line::place);
}

std::string InputLines::position() const {
  return taken_ == 0 ? reader_.position() : path_ + ":" + std::to_string(merged_[taken_ - 1].number);
}

}  // namespace millrace::cli
