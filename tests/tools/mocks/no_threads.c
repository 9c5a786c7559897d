// A process at its limit on threads.

#include <errno.h>

int pthread_create(void) { return EAGAIN; }
