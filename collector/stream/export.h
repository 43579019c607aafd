#pragma once

#define GPUTIME_EXPORT extern "C" __attribute__((visibility("default")))
