// Kills the process just before a file is stored.

#include <signal.h>

int fsync(int file) {
  (void)file;
  return raise(SIGKILL);
}
