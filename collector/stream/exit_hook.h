// Workers of Python's multiprocessing, among others, leave by _exit, which runs no exit handlers.
#pragma once

namespace gputime {

// Has the program, and Python inside it, call `before_exit` when they call _exit or _Exit.
void hook_immediate_exit(void (*before_exit)());

}  // namespace gputime
