#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "worker/testkit/driver.h"

// Records as `millrace run` reads and prints them: one JSON object a line.
namespace millrace::cli {

class RecordParser {
 public:
  explicit RecordParser(std::map<std::string, topology::TopicFormats> topics) : topics_(std::move(topics)) {}

  // The line's record, valid until the next call; nothing for a blank line. Throws std::runtime_error, with the remedy.
  std::optional<topology::DriverInput> parse(std::string_view line);

  // The fields beside `key` and `value` that lines had and that mean nothing here; at most ten.
  [[nodiscard]] const std::set<std::string>& ignored_fields() const { return ignored_fields_; }

 private:
  using Topic = std::map<std::string, topology::TopicFormats>::value_type;

  void check_fields(const expr::Value& object);
  [[nodiscard]] const Topic& topic_of(const expr::Value& name) const;
  NullableBytes keep_encoded(std::string_view part, const serde::Format& format, const expr::Value& json);
  void read_headers(const expr::Value& headers);

  std::map<std::string, topology::TopicFormats> topics_;
  std::set<std::string> ignored_fields_;
  Millis timestamp_ = 0;
  std::deque<std::string> kept_;  // What the record's views point into.
  std::vector<HeaderView> headers_;
};

// Appends the record and a newline.
void append_record(std::string& out, const topology::DriverOutput& record);

}  // namespace millrace::cli
