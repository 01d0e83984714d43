#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "common/api/reader.h"

// A user's settings for the app's own topics. Which names exist is for the broker to say, since services add their own.
namespace millrace::spec {

inline constexpr std::size_t kMaxTopicSettings = 64;

struct SettingFault {
  std::string message;  // Follows the setting's name.
  std::string remedy;
};

std::optional<SettingFault> topic_setting_fault(const std::string& name, const std::string& value);

// Numbers and booleans come out as the broker spells them.
std::map<std::string, std::string> read_topic_config(Reader& reader, const Node* node);

}  // namespace millrace::spec
