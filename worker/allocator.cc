// Settings for jemalloc, which the variable MALLOC_CONF overrides. Records are allocated on one thread and freed on
// another, which glibc's allocator is slow at.
//
// With one arena, what one thread frees serves the others. Pages that stay unused for a second go back to the system.
// Until then a commit's large buffers may be split for small needs, which would otherwise take fresh pages.
extern "C" {
const char* malloc_conf =
    "narenas:1,tcache_max:4096,dirty_decay_ms:1000,muzzy_decay_ms:0,background_thread:true,lg_extent_max_active_fit:20";
}
