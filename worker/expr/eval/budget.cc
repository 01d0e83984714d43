#include "worker/expr/eval/budget.h"

#include <fmt/format.h>

#include "worker/expr/eval/limits.h"

namespace millrace::expr {

void Budget::run_out() {
  left_ = 0;
  throw ValueError(fmt::format(
      "the expression costs more than the limit of {} steps; give it less to loop over or build", kMaxEvaluationCost));
}

}  // namespace millrace::expr
