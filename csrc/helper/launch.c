/* Starts a process as some user. */
#include "helper.h"
#include "wire.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NUMBERS 24
#define REPORT_FD 3
#define MOST_GROUPS 64

static char *next_string(char **at, const char *end) {
  char *string = *at, *nul = memchr(string, '\0', (size_t)(end - string));
  if (!nul) return NULL;
  *at = nul + 1;
  return string;
}

bool launch_parse(Launch *launch, char *payload, size_t size) {
  if (size < NUMBERS) return false;
  size_t argc = wire_get(payload + 16), envc = wire_get(payload + 20);
  if (argc > size || envc > size) return false;
  char *at = payload + NUMBERS, *end = payload + size, *cwd = next_string(&at, end);
  char **strings = (char **)calloc(argc + envc + 2, sizeof *strings);
  bool whole = cwd && strings;
  for (size_t i = 0; whole && i < argc + envc; i++) {
    char *string = next_string(&at, end);
    strings[i + (i >= argc)] = string;
    whole = string != NULL;
  }
  if (!whole) {
    free((void *)strings);
    return false;
  }
  *launch = (Launch){.uid = wire_get(payload),
                     .gid = wire_get(payload + 4),
                     .rows = wire_get(payload + 8),
                     .cols = wire_get(payload + 12),
                     .cwd = cwd,
                     .argv = strings,
                     .env = strings + argc + 1};
  const char **optional[] = {&launch->groups, &launch->shared, &launch->outside};
  for (size_t i = 0; i < 3; i++) {
    const char *string = next_string(&at, end);
    *optional[i] = string ? string : "";
  }
  return true;
}

static bool take_groups(const Launch *launch) {
  gid_t groups[MOST_GROUPS];
  size_t count = 0;
  char *end;
  for (const char *at = launch->groups; *at && count < MOST_GROUPS; at = end) {
    groups[count] = (gid_t)strtoul(at, &end, 10);
    if (end == at) break;
    count++;
  }
  return setgroups(count, groups) == 0;
}

/* The other groups are taken earlier, so that a steward has them too. */
bool launch_take_account(const Launch *launch) {
  return setgid(launch->gid) == 0 && setuid(launch->uid) == 0;
}

static bool become_user(const Launch *launch, int report) {
  if (launch->uid == SAME_USER) return true;
  /* Members share a group, and may edit each other's files. */
  umask(launch->uid ? 002 : 022);
  if (launch->rows && fchown(STDIN_FILENO, launch->uid, launch->gid) < 0) return false;
  /* So that it can open /dev/stdout and the like again. */
  for (int fd = 0; fd < 3 && !launch->rows; fd++)
    if (fchown(fd, launch->uid, launch->gid) < 0) break;
  return take_groups(launch) && (!launch->shared[0] || steward_enter(launch, report)) &&
         launch_take_account(launch);
}

static _Noreturn void become(const Launch *launch, const int fds[3], int report) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  setsid();
  for (int fd = 0; fd < 3; fd++) dup2(fds[fd], fd);
  /* If it were stopped before the exec, it would hold other processes' pipes open. */
  if (report != REPORT_FD) report = dup3(report, REPORT_FD, O_CLOEXEC);
  closefrom(REPORT_FD + 1);
  if (launch->rows) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  environ = launch->env;
  if (become_user(launch, report) && chdir(launch->cwd) == 0) execvp(launch->argv[0], launch->argv);
  int error = errno;
  _exit(write(report, &error, sizeof error) < 0 ? 126 : 127);
}

pid_t launch_start(const Launch *launch, const int fds[3], int *report) {
  int ends[2];
  errno = EINVAL;
  if (!launch->argv[0] || pipe2(ends, O_CLOEXEC) < 0) return -1;
  pid_t pid = fork();
  if (pid == 0) become(launch, fds, ends[1]);
  int error = errno;
  close(ends[1]);
  if (pid < 0) close(ends[0]);
  *report = ends[0];
  errno = error;
  return pid;
}

int launch_outcome(int report) {
  int error = 0;
  if (read(report, &error, sizeof error) <= 0) error = 0;
  close(report);
  return error;
}

int exit_code(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int watch_signals(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  sigaddset(&set, SIGTERM);
  sigprocmask(SIG_BLOCK, &set, NULL);
  return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}
