#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/cli/commands/json_lines.h"
#include "worker/cli/commands/line_reader.h"

namespace millrace::cli {

// The lines of `run`'s input, in the order in which to run them. That is their own order, but for a file from kcat,
// which prints a stretch of one partition after another. Those are merged by timestamp, as workers would see them.
class InputLines {
 public:
  static constexpr std::size_t kMaxMergedBytes = std::size_t{256} << 20U;

  // As LineReader. `parser` tells the format, and must outlive this.
  InputLines(const std::string& path, RecordParser& parser, std::function<void()> before_waiting);

  std::optional<std::string_view> next();
  [[nodiscard]] std::string position() const;

 private:
  struct Line {
    Millis place = 0;
    std::size_t number = 0;
    std::string text;
  };

  void merge_from(std::string_view first);

  std::string path_;
  RecordParser& parser_;
  LineReader reader_;
  std::size_t read_ = 0;
  std::vector<Line> merged_;
  std::size_t taken_ = 0;  // Of those.
};

}  // namespace millrace::cli
