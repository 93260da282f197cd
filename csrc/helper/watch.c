/* Tells the host which names have changed in the folders that tree.c has listed. Where the kernel
 * gives no watch, the host lists that folder each time. */
#include "helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <unistd.h>

#define EVENTS (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE)
#define MOST_READS 64

static int queue = -1;
static volatile sig_atomic_t armed;

/* A signal, because the main loop spends its idle time in a buffered read of stdin. */
static void ring(int number) {
  (void)number;
  if (armed) armed = write(STDERR_FILENO, "", 1) < 0;
}

void watch_start(void) {
  sigaction(SIGIO, &(struct sigaction){.sa_handler = ring, .sa_flags = SA_RESTART}, NULL);
  queue = inotify_init();
  fcntl(queue, F_SETOWN, getpid());
  fcntl(queue, F_SETFL, O_NONBLOCK | O_ASYNC);
}

int watch_add(int folder) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", folder);
  return inotify_add_watch(queue, path, EVENTS | IN_EXCL_UNLINK);
}

bool watch_drain(FILE *events) {
  static char bytes[1 << 16];
  armed = 1;
  for (int reads = 0; reads < MOST_READS; reads++) {
    ssize_t count = read(queue, bytes, sizeof bytes);
    if (count <= 0) return true;
    fwrite(bytes, 1, (size_t)count, events);
  }
  struct inotify_event endless = {.wd = -1, .mask = IN_Q_OVERFLOW};
  return fwrite(&endless, sizeof endless, 1, events);
}
