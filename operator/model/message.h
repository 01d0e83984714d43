#pragma once

#include <cstddef>
#include <string>

// What the operator tells people, in conditions and Events.
namespace millrace::op {

inline constexpr std::size_t kMaxStatusMessageBytes = 8192;

// Something that needs a person's attention.
struct Fault {
  std::string reason;
  std::string message;

  bool operator==(const Fault&) const = default;
};

// What an app is doing, or why it does nothing.
struct Explanation {
  std::string reason;
  std::string message;
};

// Valid UTF-8 of about `bytes` at most.
std::string clip(const std::string& text, std::size_t bytes);

// The message to store: `fresh`, clipped, or else `stored` if the two differ only in ids and numbers. Each retry's
// error and each measurement would otherwise cause a write.
std::string stable_message(const std::string& fresh, const std::string& stored);

}  // namespace millrace::op
