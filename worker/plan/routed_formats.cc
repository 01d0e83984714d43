#include "worker/plan/routed_formats.h"

#include <map>
#include <memory>
#include <utility>

#include "common/base/guarded.h"

namespace millrace::topology {

decltype(Route::formats) routed_formats(FormatForTopic key, FormatForTopic value) {
  if (!key && !value) return {};
  auto made = std::make_shared<Guarded<std::map<std::string, TopicFormats>>>();
  return [key = std::move(key), value = std::move(value), made = std::move(made)](const std::string& topic) {
    const auto known = made->lock();
    if (const auto found = known->find(topic); found != known->end()) return found->second;
    TopicFormats formats{key ? key(topic) : nullptr, value ? value(topic) : nullptr};
    if (known->size() == kMaxRoutedFormats) known->clear();
    known->emplace(topic, formats);
    return formats;
  };
}

}  // namespace millrace::topology
