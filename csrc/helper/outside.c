/* Under a seccomp filter no program gains rights by its set-uid bit. So the one such program that a
 * launch names is started by the steward, outside the filter, as the same account. The caller lends
 * it its arguments, variables, folder and streams, and stands for it until it ends. */
#include "helper.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_AT_ONCE 64 /* since root's processes count against no account's share */

enum { FOLDER = 3, WORDS, LENT }; /* the descriptors after the streams */

/* What precedes the arguments and the variables. `ignored` has a bit for each signal. */
typedef struct {
  uint32_t umask, argc, ignored;
} Head;

static void fill_relayed(sigset_t *set) {
  sigemptyset(set);
  for (const int *number = (int[]){SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH, 0}; *number;)
    sigaddset(set, *number++);
}

static _Noreturn void run(const Launch *launch, const int fds[LENT]) {
  static char text[4 * MAX_PAYLOAD], *words[1 << 18];
  Head head;
  size_t count = 0, most = sizeof words / sizeof *words - 2;
  for (int fd = 0; fd < 3; fd++) dup2(fds[fd], fd);
  if (!launch_take_account(launch) || read(fds[WORDS], &head, sizeof head) != sizeof head)
    _exit(126);
  ssize_t size = read(fds[WORDS], text, sizeof text - 1);
  for (char *at = text; at < text + size && count < most; at += strlen(at) + 1) {
    words[count++] = at;
    count += count == head.argc;
  }
  umask(head.umask);
  for (int number = 1; number < 32; number++)
    if (head.ignored >> number & 1) signal(number, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  if (head.argc > 0 && head.argc < count && fchdir(fds[FOLDER]) == 0)
    execve(launch->outside, words, words + head.argc + 1);
  perror(launch->outside);
  _exit(127);
}

/* In the caller's process group it has the terminal, and that terminal's signals. In another
 * session, as under tmux, it has only those that the caller passes on. */
static _Noreturn void attend(const Launch *launch, int socket, pid_t caller) {
  int fds[LENT], status = 0, signals = watch_signals();
  setfsuid(0);
  if (!pass_fds(socket, fds, LENT, false)) _exit(1);
  bool joins = getsid(caller) == getsid(0);
  pid_t group = getpgid(caller), program = fork();
  if (program == 0 && (joins ? setpgid(0, group) : setsid()) >= 0) run(launch, fds);
  if (program <= 0) _exit(1);
  for (int i = 0; i < LENT; i++) close(fds[i]);
  sigset_t relayed;
  fill_relayed(&relayed);
  struct pollfd watched[] = {{socket, POLLIN, 0}, {signals, POLLIN, 0}};
  while (waitpid(program, &status, WNOHANG) == 0 && poll(watched, 2, -1) != 0) {
    struct signalfd_siginfo info;
    unsigned char number = SIGTERM; /* also if the caller has gone */
    if (read(signals, &info, sizeof info) > 0 || !watched[0].revents) continue;
    if (read(socket, &number, 1) <= 0) watched[0].fd = -1;
    if (joins ? number == SIGTERM : sigismember(&relayed, number) == 1)
      kill(joins ? program : -program, number);
  }
  _exit(write(socket, &(unsigned char){(unsigned char)exit_code(status)}, 1) < 0);
}

int outside_start(const Launch *launch, int listener, uint64_t call, pid_t caller) {
  static pid_t attendants[MOST_AT_ONCE];
  int ends[2], slot = 0;
  while (slot < MOST_AT_ONCE && attendants[slot] > 0 && kill(attendants[slot], 0) == 0) slot++;
  if (slot == MOST_AT_ONCE || !launch->outside[0] ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
    return -1;
  struct seccomp_notif_addfd gift = {.id = call, .srcfd = (uint32_t)ends[1]};
  int given = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
  close(ends[1]);
  attendants[slot] = given < 0 ? -1 : fork();
  if (attendants[slot] == 0) {
    /* With 0 to 2 taken, what is lent cannot land there. */
    for (int fd = 0; fd < 4; fd++) dup2(ends[0], fd);
    closefrom(4);
    fcntl(3, F_SETFD, FD_CLOEXEC);
    attend(launch, 3, caller);
  }
  close(ends[0]);
  return given;
}

int outside(char **argv) {
  sigset_t relayed;
  fill_relayed(&relayed);
  sigprocmask(SIG_BLOCK, &relayed, NULL);
  for (int fd = 0; fd < 3; fd++)
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  int fds[LENT] = {0, 1, 2, open(".", O_PATH), memfd_create("words", 0)};
  Head head = {.umask = umask(0)};
  struct sigaction action;
  for (int number = 1; number < 32; number++)
    if (number != SIGPIPE && !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN)
      head.ignored |= 1U << number;
  while (argv[head.argc]) head.argc++;
  FILE *words = fdopen(fds[WORDS], "w");
  if (!words) return 126;
  fwrite(&head, sizeof head, 1, words);
  for (char **word = argv; *word; word++) fwrite(*word, strlen(*word) + 1, 1, words);
  for (char **word = environ; *word; word++) fwrite(*word, strlen(*word) + 1, 1, words);
  rewind(words);
  int socket = (int)syscall(OUTSIDE_CALL, OUTSIDE_OPTION, 0, 0, 0, 0);
  if (socket < 0 || !pass_fds(socket, fds, LENT, true)) {
    fprintf(stderr, "%s: this account may not use it here, or runs %d already\n", argv[0],
            MOST_AT_ONCE);
    return 1;
  }
  struct pollfd watched[] = {{socket, POLLIN, 0}, {signalfd(-1, &relayed, 0), POLLIN, 0}};
  struct signalfd_siginfo info;
  while (poll(watched, 2, -1) < 0 || !watched[0].revents)
    if (watched[1].revents && read(watched[1].fd, &info, sizeof info) > 0)
      send(socket, &(unsigned char){(unsigned char)info.ssi_signo}, 1, MSG_NOSIGNAL);
  unsigned char code = 0;
  return read(socket, &code, 1) == 1 ? code : 126;
}
