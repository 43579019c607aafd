// The program's shared libraries, and redirecting the calls that it makes into them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gputime {

// Their paths. The program's own is empty.
std::vector<std::string> loaded_libraries();

// Gives the function to call in place of the one of this name, or null to leave it.
using Replacement = void* (*)(std::string_view name);

// Covers the program's own file and Python's library.
void redirect_imports(Replacement replacement);

}  // namespace gputime
