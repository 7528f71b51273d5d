// Read before every source under ThreadSanitizer. Protobuf gives its maps more members there, which
// the system's library was built without.
#pragma once

// The standard library must still see the sanitizer.
#include <memory>

#pragma push_macro("__SANITIZE_THREAD__")
#undef __SANITIZE_THREAD__
#include <google/protobuf/map_field.h>
#pragma pop_macro("__SANITIZE_THREAD__")
