#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "common/api/reader.h"
#include "worker/expr/eval/field_reader.h"
#include "worker/expr/expression.h"
#include "worker/plan/record.h"

namespace millrace::topology::manifest {

// What an expression sees besides `key`, `timestamp`, `headers`, the window and the origin.
enum class Operands : std::uint8_t {
  kNone,
  kValue,
  kValueAndAcc,
  kValueAndItem,
  kValueAndResponse,
  kLeftAndRight,
  kState,
  kValueAndState,
  kValueStateAndPrevious
};

// An expression whose variables come from a record. Threads may share it.
class RecordExpression {
 public:
  // Reports what is wrong and gives nothing; also nothing for a null pointer.
  static std::optional<RecordExpression> read(spec::Reader& reader, const spec::Node* node, Operands operands,
                                              bool windowed, const expr::Params& params);

  // `first`, `second` and `third` are the operands, in the order of their name. Both throw expr::ValueError.
  [[nodiscard]] expr::Value evaluate(const Record& record, const expr::Value* first = nullptr,
                                     const expr::Value* second = nullptr, const expr::Value* third = nullptr) const {
    expr::Value result = field_ != nullptr ? field_->read(*first) : evaluate_all(record, first, second, third);
    if (expr::failed(result)) [[unlikely]] {
      result = evaluate_with_more(record, first, second, third);  // It throws, with the message of the whole.
    }
    return result;
  }
  [[nodiscard]] bool test(const Record& record) const {
    if (reads_more_than_values_) return test_with_more(record);
    return expression_.test(std::array<const expr::Value*, 4>{&record.key, nullptr, nullptr, &record.value});
  }

  [[nodiscard]] const expr::Expression& expression() const { return expression_; }

 private:
  RecordExpression(expr::Expression expression, std::size_t operands, bool windowed);

  [[nodiscard]] expr::Value evaluate_all(const Record& record, const expr::Value* first, const expr::Value* second,
                                         const expr::Value* third) const {
    if (reads_more_than_values_) return evaluate_with_more(record, first, second, third);
    return expression_.evaluate({&record.key, nullptr, nullptr, first, second, third});
  }
  [[nodiscard]] expr::Value evaluate_with_more(const Record& record, const expr::Value* first,
                                               const expr::Value* second, const expr::Value* third) const;
  [[nodiscard]] bool test_with_more(const Record& record) const;

  template <typename Use>
  auto with_arguments(const Record& record, const expr::Value* first, const expr::Value* second,
                      const expr::Value* third, const Use& use) const;

  expr::Expression expression_;
  std::size_t window_slot_;
  std::size_t origin_slot_;
  std::size_t slots_;
  bool reads_change_;
  bool reads_headers_;
  bool reads_origin_;
  bool reads_more_than_values_;
  const expr::FieldReader* field_ = nullptr;  // Set if the expression is just a field of the first operand.
};

}  // namespace millrace::topology::manifest
