#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "worker/cli/commands/commands.h"
#include "worker/cli/commands/kcat_lines.h"
#include "worker/testkit/driver.h"

// Records as `millrace run` reads and prints them: one JSON object a line.
namespace millrace::cli {

class RecordParser {
 public:
  // Without `format`, the first line decides. `topic`, unless it is empty, is that of every record.
  explicit RecordParser(std::map<std::string, topology::TopicFormats> topics, std::optional<InputFormat> format = {},
                        std::string topic = {})
      : topics_(std::move(topics)), format_(format), guesses_format_(!format), topic_(std::move(topic)) {}

  // That of the input which has this line next. Nothing while all lines are blank.
  std::optional<InputFormat> format_at(std::string_view line);

  // The line's record, valid until the next call; nothing for a blank line. Throws std::runtime_error, with the remedy.
  std::optional<topology::DriverInput> parse(std::string_view line);

  // The fields beside `key` and `value` that lines had and that mean nothing here; at most ten.
  [[nodiscard]] const std::set<std::string>& ignored_fields() const { return ignored_fields_; }

 private:
  using Topic = std::map<std::string, topology::TopicFormats>::value_type;

  topology::DriverInput parse_record(std::string_view line);
  topology::DriverInput parse_value(std::string_view line);
  topology::DriverInput parse_kcat(std::string_view line);
  NullableBytes keep_sampled(std::string_view part, const serde::Format& format, const KcatRecord::Part& sampled);
  void check_fields(const expr::Value& object);
  [[nodiscard]] const Topic& topic_of(const expr::Value& name);  // It adds the topics that patterns match.
  NullableBytes keep_encoded(std::string_view part, const serde::Format& format, const expr::Value& json);
  void read_headers(const expr::Value& headers);

  std::map<std::string, topology::TopicFormats> topics_;
  std::optional<InputFormat> format_;
  bool guesses_format_;
  std::string topic_;
  std::set<std::string> ignored_fields_;
  Millis timestamp_ = 0;
  std::deque<std::string> kept_;  // What the record's views point into.
  std::vector<HeaderView> headers_;
};

// Without a byte order mark or indentation.
std::string_view trimmed_line(std::string_view line);

// Appends the record and a newline.
void append_record(std::string& out, const topology::DriverOutput& record);

}  // namespace millrace::cli
