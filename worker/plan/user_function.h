#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "worker/expr/expression.h"
#include "worker/plan/record.h"

namespace millrace::topology {

// An expression of a manifest.
struct Cel {
  std::string name;             // The field that holds it.
  expr::Expression expression;  // Compiled, with its text.
};
using CelList = std::vector<Cel>;

template <typename Signature>
class UserFunction;

// What a user gave a step to compute: a C++ callable, or one that evaluates CEL and keeps those expressions. It may be
// empty. Threads share it. It reports a record's fault by throwing expr::ValueError, and its result may borrow from its
// arguments.
template <typename Result, typename... Arguments>
class UserFunction<Result(Arguments...)> {
 public:
  UserFunction() = default;

  template <typename Callable>
    requires(!std::same_as<Callable, UserFunction> && std::is_invocable_r_v<Result, Callable&, Arguments...>)
  UserFunction(Callable call) : call_(std::move(call)) {}

  template <typename Callable>
  UserFunction(CelList cel, Callable call)
      : call_(std::move(call)), cel_(std::make_shared<const CelList>(std::move(cel))) {}

  Result operator()(Arguments... arguments) const { return call_(arguments...); }
  explicit operator bool() const { return static_cast<bool>(call_); }

  // Empty for C++.
  [[nodiscard]] CelList cel() const { return cel_ ? *cel_ : CelList(); }

 private:
  std::function<Result(Arguments...)> call_;
  std::shared_ptr<const CelList> cel_;
};

using Function = UserFunction<Value(const Record&)>;
using Predicate = UserFunction<bool(const Record&)>;
using Action = UserFunction<void(const Record&)>;
using TimeFunction = UserFunction<Millis(const Record&)>;
using ItemFunction = UserFunction<Value(const Record&, const Value& item)>;
using Folder = UserFunction<Value(const Record&, const Value& accumulated)>;
using Joiner = UserFunction<Value(const Record&, const Value& left, const Value& right)>;

// The expressions of all the functions, in order.
template <typename... Functions>
CelList cel_of(const Functions&... functions) {
  CelList all;
  for (const CelList& part : {functions.cel()...}) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace millrace::topology
