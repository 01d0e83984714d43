#pragma once

#include <string>
#include <string_view>

#include "worker/plan/definitions.h"

namespace millrace::topology {

// `given` if there is one, or else what the step's origin yields.
std::string name_for(const Origin& at, const std::string& given = {});

// "flow revenue, step join"
std::string place_of(const Origin& at);

std::string repartition_topic(std::string_view application_id, std::string_view name);
std::string changelog_topic(std::string_view application_id, std::string_view store);

bool is_topic_name(std::string_view name);

// Throws BuildError unless Kafka would take `name` as a topic's. `what` is what it names.
void check_name(const Origin& at, std::string_view what, std::string_view name);

// The error for a `what`, such as a store, whose name the step at `first` has taken.
BuildError name_taken(const Origin& at, std::string_view what, std::string_view name, const Origin& first);

}  // namespace millrace::topology
