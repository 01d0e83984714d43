#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "worker/value/value.h"

namespace millrace::expr {

// While one lives, it notes which records' fields the expressions on its thread looked for and which they found.
class FieldWatcher {
 public:
  FieldWatcher();
  ~FieldWatcher();
  FieldWatcher(const FieldWatcher&) = delete;
  FieldWatcher& operator=(const FieldWatcher&) = delete;

  // One line for each field that was read but that no record had, with a likely spelling where there is one.
  [[nodiscard]] std::vector<std::string> warnings() const;

  // For the evaluator. `path` reads like `value.amount`, and `object` is where `name` was looked for.
  void note(const std::string& path, std::string_view name, const Value& object, bool found);

 private:
  struct Use {
    bool found = false;
    std::string similar;
  };
  std::map<std::string, Use> uses_;
  FieldWatcher* outer_;
};

// The current thread's watcher, if any.
extern thread_local constinit FieldWatcher* field_watcher;

}  // namespace millrace::expr
