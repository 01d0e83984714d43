#pragma once

namespace millrace::backup {

// Once for the process, and never shut down: a program that embeds us may use the SDK too. Threads may call it at once.
void start_aws_sdk();

}  // namespace millrace::backup
