// Loads a plug-in, calls its `run`, and unloads it, twice. It turns the log on itself, as MATLAB's users do.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

int main(int, char** argv) {
  setenv("CUDA_PROFILE", "1", 1);
  for (int round = 0; round < 2; round++) {
    void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!plugin) return puts(dlerror()), 1;
    if (const int status = reinterpret_cast<int (*)()>(dlsym(plugin, "run"))()) return status;
    dlclose(plugin);
  }
}
