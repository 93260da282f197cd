/* Puts a launched program under a steward: a root process that its calls on files wait for
 * (share.c), and that starts a set-uid program for it (outside.c).
 *
 * The steward adopts all that the program starts, since Yama shows a process's memory only to its
 * ancestors. So it may outlive the program, and the process that was launched stands for that. */
#include "helper.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SET_FLAGS SECCOMP_IOW(4, __u64) /* Linux 6.6 has this, and the flag */
#define SYNC_WAKE_UP 1UL

bool pass_fds(int socket, int *fds, size_t count, bool sending) {
  union {
    struct cmsghdr head;
    char bytes[CMSG_SPACE(8 * sizeof(int))];
  } control = {.head = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
  struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                           .msg_iovlen = 1,
                           .msg_control = &control,
                           .msg_controllen = control.head.cmsg_len};
  if (sending) memcpy(CMSG_DATA(&control.head), fds, count * sizeof(int));
  if (sending) return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
  bool whole = recvmsg(socket, &message, MSG_CMSG_CLOEXEC) == 1 && message.msg_controllen &&
               control.head.cmsg_len == CMSG_LEN(count * sizeof(int));
  if (whole) memcpy(fds, CMSG_DATA(&control.head), count * sizeof(int));
  return whole;
}

static void answer_call(const Launch *launch, int listener) {
  struct seccomp_notif call = {0};
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) return;
  struct seccomp_notif_resp reply = {.id = call.id};
  if (call.data.nr == OUTSIDE_CALL && call.data.args[0] == OUTSIDE_OPTION) {
    reply.val = outside_start(launch, listener, call.id, (pid_t)call.pid);
    if (reply.val < 0) reply.error = -EPERM;
  } else if (share_prepare(launch, (pid_t)call.pid, &call.data)) {
    reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  }
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

/* Until no process is left below it. The stand-in gets the program's exit code, and if the stand-in
 * is killed first, so is the program's group. */
static _Noreturn void serve(const Launch *launch, pid_t program, int listener, int stand_in) {
  struct pollfd watched[] = {
      {listener, POLLIN, 0}, {watch_signals(), POLLIN, 0}, {stand_in, POLLIN, 0}};
  ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
  share_start(launch);
  while (poll(watched, 3, -1) >= 0 || errno == EINTR) {
    if (watched[0].revents & POLLIN)
      answer_call(launch, listener);
    else if (watched[0].revents)
      watched[0].fd = -1;
    if (watched[2].revents) {
      if (program) kill(-program, SIGKILL);
      watched[2].fd = -1;
    }
    struct signalfd_siginfo info;
    if (!watched[1].revents || read(watched[1].fd, &info, sizeof info) < 0) continue;
    int status;
    pid_t done;
    while ((done = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
      if (done != program) continue;
      if (!WIFSTOPPED(status)) {
        send(stand_in, &(int){exit_code(status)}, sizeof(int), MSG_NOSIGNAL);
        program = 0;
      } else if (WSTOPSIG(status) == SIGTSTP) {
        kill(-program, SIGCONT); /* no shell is above it to do so */
      }
    }
    if (done < 0) break;
  }
  _exit(0);
}

/* The title keeps hh from taking it for a link that is still in use. */
static void step_aside(int report) {
  retitle(STEWARD_TITLE);
  for (int fd = 0; fd < 3; fd++) close(fd);
  close(report);
}

bool steward_enter(const Launch *launch, int report) {
  sigset_t all, before;
  int codes[2], handover[2], listener = -1, code = 128 + SIGKILL;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, codes) < 0) return false;
  pid_t steward = fork();
  if (steward < 0) return false;
  close(codes[steward ? 1 : 0]);
  if (steward) {
    step_aside(report);
    _exit(read(codes[0], &code, sizeof code) > 0 ? code : 128 + SIGKILL);
  }
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  setpgid(0, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, handover) < 0) return false;
  pid_t program = fork();
  if (program < 0) return false;
  if (program) {
    step_aside(report);
    close(handover[1]);
    pass_fds(handover[0], &listener, 1, false);
    close(handover[0]);
    serve(launch, program, listener, codes[1]);
  }
  setpgid(0, 0);
  if (launch->rows) tcsetpgrp(STDIN_FILENO, getpid());
  sigprocmask(SIG_SETMASK, &before, NULL);
  listener = share_filter();
  return listener >= 0 && pass_fds(handover[1], &listener, 1, true);
}

int steward_check(void) {
  int listener = share_filter();
  /* A kernel that has this request has all else that a steward needs. */
  if (listener >= 0 && ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, NULL) < 0 && errno == EFAULT)
    return 0;
  puts(strerror(errno));
  return 1;
}
