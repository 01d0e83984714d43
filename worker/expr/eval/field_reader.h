#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

#include "worker/expr/eval/operation.h"
#include "worker/value/field_name.h"
#include "worker/value/value.h"

namespace millrace::expr {

// Reads a field whose name is known when compiling.
class FieldReader {
 public:
  FieldReader(std::string_view name, Access access)
      : name_(name), access_(std::move(access)), plain_(!access_.optional && !access_.only_test) {}

  // As Operation::evaluate. It spends nothing of a budget.
  [[nodiscard]] Value read(const Value& object) const;

 private:
  [[nodiscard]] Value read_any(const Value& object) const;

  FieldName name_;
  Access access_;
  bool plain_;
};

// `value.field`, the commonest of all operations, without a copy of `value`.
class ArgumentField final : public Operation {
 public:
  ArgumentField(std::size_t slot, FieldReader field) : slot_(slot), field_(std::move(field)) {}
  [[nodiscard]] Value evaluate(Frame& frame) const override { return field_.read(*frame.arguments[slot_]); }

  [[nodiscard]] std::size_t slot() const { return slot_; }
  [[nodiscard]] const FieldReader& field() const { return field_; }

 private:
  std::size_t slot_;
  FieldReader field_;
};

}  // namespace millrace::expr
