/* Stand-ins for the helper's system calls. They move no real byte and start nothing; they fail,
 * fall short and stall as the input says, and they catch a descriptor or a process that is
 * mishandled. */
#include "kernel.h"

#include <errno.h>
#include <string.h>

enum { MOST = 4096 };

static Input *input;
static bool is_open[MOST], running[MOST], killed[MOST];
static int fd_count, pid_count, signals;

void kernel_start(Input *choices) {
  input = choices;
  fd_count = pid_count = 0;
}

void kernel_finish(void) {
  for (int i = 0; i < fd_count; i++) assert(!is_open[i]);
  for (int i = 0; i < pid_count; i++) assert(!running[i] || killed[i]);
}

static int fail(int error) {
  errno = error;
  return -1;
}

static bool unlucky(void) {
  return choose(input, 16) == 15;
}

static int allocate(void) {
  is_open[fd_count] = true;
  return FIRST_FD + fd_count++;
}

int fake_signalfd(void) {
  return signals = allocate();
}

int fake_open(void) {
  return fd_count + 2 > MOST || unlucky() ? fail(EMFILE) : allocate();
}

int fake_pair(int *one, int *other) {
  int fd = fake_open();
  if (fd < 0) return -1;
  *one = fd;
  *other = allocate();
  return 0;
}

int fake_use(int fd, ...) {
  if (fd == -1) return fail(EBADF);
  assert(fd >= FIRST_FD && fd < FIRST_FD + fd_count && is_open[fd - FIRST_FD]);
  return 0;
}

int fake_try(int fd, ...) {
  if (fake_use(fd) < 0) return -1;
  return unlucky() ? fail(choose(input, 2) ? EINPROGRESS : ECONNREFUSED) : 0;
}

int fake_close(int fd) {
  assert(fake_use(fd) == 0);
  is_open[fd - FIRST_FD] = false;
  return 0;
}

/* How much of a read or write happens: none, a little or all, or else an error. */
static ssize_t portion(size_t size) {
  switch (choose(input, 5)) {
  case 1: return fail(EAGAIN);
  case 2: return size > 0;
  case 3: return fail(ECONNRESET);
  default: return (ssize_t)size;
  }
}

ssize_t fake_read(int fd, void *into, size_t size) {
  if (fd == HOST_IN) return (ssize_t)host_speak(into, size);
  assert(fake_use(fd) == 0 && size > 0);
  if (fd == signals) return fail(EAGAIN);
  ssize_t count = choose(input, 4) ? portion(size) : 0;
  if (count > 0) memset(into, 1, (size_t)count);
  return count;
}

ssize_t fake_write(int fd, const void *bytes, size_t size) {
  if (fd == HOST_OUT) {
    host_hear(bytes, size);
    return (ssize_t)size;
  }
  assert(fake_use(fd) == 0);
  return portion(size);
}

int fake_poll(struct pollfd *watched, size_t count, int timeout) {
  (void)timeout;
  for (struct pollfd *one = watched; one < watched + count; one++) {
    bool ready = one->fd == HOST_IN || (fake_use(one->fd) == 0 && choose(input, 2));
    one->revents = ready ? one->events : 0;
  }
  return 1;
}

/* Only a child calls this. */
bool steward_enter(const void *launch, int report) {
  (void)launch, (void)report;
  abort();
}

pid_t fake_fork(void) {
  if (pid_count == MOST || unlucky()) return fail(EAGAIN);
  running[pid_count] = true;
  killed[pid_count] = false;
  return FIRST_PID + pid_count++;
}

/* Only a child that has not been waited for, or its group: any other id may be a stranger's. */
int fake_kill(pid_t pid, int number) {
  int index = abs(pid) - FIRST_PID;
  assert(number == SIGKILL && index >= 0 && index < pid_count && running[index]);
  killed[index] = true;
  return 0;
}

pid_t fake_waitpid(pid_t pid, int *status, int options) {
  int index = options & WNOHANG ? choose(input, 8) - 1 : pid - FIRST_PID;
  if (index < 0 || index >= pid_count || !running[index]) return 0;
  running[index] = false;
  if (status) *status = choose(input, 256);
  return FIRST_PID + index;
}
