// The C library's heap.
#pragma once

namespace tensorctl {

// glibc keeps what is freed for the thread that allocated it, where no other can use it. This gives
// those pages back to the system. It walks the whole heap.
void return_free_memory();

}  // namespace tensorctl
