#include "os/heap.h"

#include <malloc.h>

namespace tensorctl {

void return_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace tensorctl
