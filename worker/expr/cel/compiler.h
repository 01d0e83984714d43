#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/expr/cel/compile_error.h"
#include "worker/expr/cel/params.h"
#include "worker/expr/eval/operation.h"

namespace millrace::expr {

struct CompiledTree {
  ConstantPool constants;
  OperationPtr root;
  std::vector<std::string> variables_read;
  std::string params_read;  // As Expression::params_read gives them.
  bool reads_secret = false;
};

enum class Secrets : std::uint8_t { kUse, kMask };

// Resolves names, expands macros and works out what is constant. `params` may be null. Throws CompileError.
CompiledTree compile_tree(std::string_view source, const std::vector<std::string>& variables,
                          UnknownNames unknown_names, const Params* params, Secrets secrets);

}  // namespace millrace::expr
