#include "worker/cli/commands/line_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "common/base/text.h"
#include "worker/cli/commands/commands.h"

namespace millrace::cli {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{64} << 10U;

int open_for_reading(const std::string& path) {
  if (path == "-") return STDIN_FILENO;
  struct stat status{};
  const bool is_folder = ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
  const int descriptor = is_folder ? -1 : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor >= 0) return descriptor;
  throw UsageError(spec::printable(path) +
                   ": cannot be read: " + std::generic_category().message(is_folder ? EISDIR : errno) +
                   "; give a file of JSON Lines, or - for standard input");
}

}  // namespace

LineReader::LineReader(const std::string& path, std::function<void()> before_waiting)
    : name_(path == "-" ? "<stdin>" : path),
      descriptor_(open_for_reading(path)),
      before_waiting_(std::move(before_waiting)) {}

LineReader::~LineReader() {
  if (descriptor_ != STDIN_FILENO) ::close(descriptor_);
}

std::string LineReader::position() const { return name_ + ":" + std::to_string(line_); }

std::optional<std::string_view> LineReader::next() {
  ++line_;
  if (start_ == buffer_.size()) fill();
  if (after_carriage_return_ && start_ < buffer_.size() && buffer_[start_] == '\n') ++start_;
  std::size_t length = 0;
  for (bool more = true; more; more = start_ + length == buffer_.size() && fill()) {
    const std::string_view unread = std::string_view(buffer_).substr(start_);
    const auto ends_line = [](char c) { return c == '\n' || c == '\r'; };
    length = static_cast<std::size_t>(std::find_if(unread.begin() + length, unread.end(), ends_line) - unread.begin());
    if (length > kMaxLineBytes)
      throw std::runtime_error("the line is longer than 64 MiB; put each record on a line of its own");
  }
  if (start_ == buffer_.size()) return std::nullopt;
  const std::string_view line = std::string_view(buffer_).substr(start_, length);
  after_carriage_return_ = buffer_[start_ + length] == '\r';
  start_ = std::min(start_ + length + 1, buffer_.size());
  return line;
}

bool LineReader::fill() {
  if (at_end_) return false;
  before_waiting_();
  buffer_.erase(0, start_);
  start_ = 0;
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + kChunkBytes);
  ssize_t count = -1;
  while (count < 0) {
    count = ::read(descriptor_, &buffer_[kept], kChunkBytes);
    if (count < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category(), "cannot be read");
  }
  buffer_.resize(kept + static_cast<std::size_t>(count));
  at_end_ = count == 0;
  return !at_end_;
}

}  // namespace millrace::cli
