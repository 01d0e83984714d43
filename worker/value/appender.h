#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "worker/value/words.h"

namespace millrace::expr {

// Gathers small pieces, and appends them to a string in one. Call `flushed` at the end.
class Appender {
 public:
  static constexpr std::size_t kMostRoom = 256;

  explicit Appender(std::string& out) : out_(out) {}  // NOLINT(*-member-init)
  Appender(const Appender&) = delete;
  Appender& operator=(const Appender&) = delete;

  // Where up to kMostRoom bytes may be written. `keep_to` says how many of them count.
  [[nodiscard]] char* room() {
    if (end_ > buffer_.data() + kMostRoom) [[unlikely]] {
      flushed();
    }
    return end_;
  }
  void keep_to(char* end) { end_ = end; }

  void put(char byte) {
    char* const at = room();
    *at = byte;
    keep_to(at + 1);
  }

  void put(std::string_view bytes) {
    if (bytes.size() > kMostRoom) {
      flushed() += bytes;
      return;
    }
    char* const at = room();
    if (bytes.size() < ShortText::kBytes) {
      ShortText::of(bytes).store(at);
    } else {
      copy_bytes(at, bytes);
    }
    keep_to(at + bytes.size());
  }

  // The string, with all that has been gathered.
  [[gnu::noinline]] std::string& flushed() {
    out_.append(buffer_.data(), static_cast<std::size_t>(end_ - buffer_.data()));
    end_ = buffer_.data();
    return out_;
  }

 private:
  std::string& out_;
  std::array<char, 2 * kMostRoom> buffer_;
  char* end_ = buffer_.data();
};

}  // namespace millrace::expr
