#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "worker/state/engines/memory_engine.h"

namespace millrace::processors {

struct Work {
  std::size_t operations = 0;  // Lookups, rows that scans pass, and writes.
  std::size_t bytes = 0;
};

class CountingEngine final : public state::ByteStore {
 public:
  explicit CountingEngine(Work& work) : work_(work) {}

  bool get(std::string_view key, std::string& value) const override {
    ++work_.operations;
    return rows_->get(key, value);
  }
  void scan(std::string_view from, std::string_view to, state::Direction direction,
            const Visitor& visit) const override {
    rows_->scan(from, to, direction, [&](std::string_view key, std::string_view value) {
      ++work_.operations;
      return visit(key, value);
    });
  }
  void put(std::string_view key, std::string_view value) override {
    ++work_.operations;
    work_.bytes += key.size() + value.size();
    rows_->put(key, value);
  }
  void erase(std::string_view key) override {
    ++work_.operations;
    rows_->erase(key);
  }
  void erase_range(std::string_view from, std::string_view to) override { rows_->erase_range(from, to); }

 private:
  Work& work_;
  std::unique_ptr<state::ByteStore> rows_ = state::make_memory_engine();
};

}  // namespace millrace::processors
