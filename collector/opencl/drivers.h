// Puts the hooks into the drivers' own tables, for loaders that know no layers or have started without ours.
#pragma once

namespace gputime::opencl {

// Those that the loader is about to load.
void patch_listed_drivers() noexcept;
// Those that it has loaded, unless the hooks are in already.
void patch_loaded_drivers() noexcept;

// The functions that the layer's hooks lead on to.
void set_table_below_layer(void* const* table);

}  // namespace gputime::opencl
