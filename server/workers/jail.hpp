#pragma once

namespace permuted {

// From now on, no path exists for this thread and those that it starts. No option of NVRTC stops a
// source from including a host file, which the cache key would not cover.
void hide_all_files();

}  // namespace permuted
