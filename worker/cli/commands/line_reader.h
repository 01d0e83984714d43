#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::cli {

inline constexpr std::size_t kMaxLineBytes = std::size_t{64} << 20U;

// Reads a file or a pipe line by line, handing on each line as soon as it is complete.
class LineReader {
 public:
  // "-" is standard input. `before_waiting` is called before each read that might block. Throws UsageError.
  LineReader(const std::string& path, std::function<void()> before_waiting);
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  // The next line without its LF, CRLF or CR, valid until the next call. Throws std::runtime_error if it cannot be
  // read or is longer than kMaxLineBytes.
  std::optional<std::string_view> next();

  // "file:line", of the line that `next` last gave or failed on.
  [[nodiscard]] std::string position() const;

 private:
  bool fill();

  std::string name_;
  int descriptor_;
  std::function<void()> before_waiting_;
  std::string buffer_;
  std::size_t start_ = 0;  // Of the unread part of `buffer_`.
  std::size_t line_ = 0;
  bool after_carriage_return_ = false;
  bool at_end_ = false;
};

}  // namespace millrace::cli
