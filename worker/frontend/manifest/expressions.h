#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "common/api/reader.h"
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
                                     const expr::Value* second = nullptr, const expr::Value* third = nullptr) const;
  [[nodiscard]] bool test(const Record& record) const;

  [[nodiscard]] const expr::Expression& expression() const { return expression_; }

 private:
  RecordExpression(expr::Expression expression, std::size_t operands, bool windowed);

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
};

}  // namespace millrace::topology::manifest
