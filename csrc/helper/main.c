/* Picks the helper's job from its arguments. */
#include "helper.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOOKS 10 /* for a visitor, within the seconds that `init` is given */

/* A container's first process: it keeps the container alive and collects orphans. Given seconds, it
 * ends once the container has had no visitor for so long, and says so. */
static int init(unsigned long seconds) {
  sigset_t stop;
  int number;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  sigprocmask(SIG_BLOCK, &stop, NULL);
  signal(SIGCHLD, SIG_IGN);
  if (!seconds) return sigwait(&stop, &number);
  struct timespec pause = {(time_t)(seconds / LOOKS),
                           (long)(seconds % LOOKS) * (1000000000 / LOOKS)};
  for (int alone = 0; alone <= LOOKS; alone = count_visitors() ? 0 : alone + 1)
    if (sigtimedwait(&stop, NULL, &pause) == SIGTERM) return 128 + SIGTERM;
  puts("no visitor");
  return 0;
}

static char *arguments;
static size_t arguments_size;

void retitle(const char *title) {
  strncpy(arguments, title, arguments_size);
}

int main(int argc, char **argv) {
  arguments = argv[0];
  arguments_size = (size_t)(strchr(argv[argc - 1], '\0') - arguments);
  const char *job = argc > 1 ? argv[1] : "";
  signal(SIGPIPE, SIG_IGN);
  if (strcmp(job, "init") == 0) return init(argc > 2 ? strtoul(argv[2], NULL, 10) : 0);
  if (strcmp(job, "visitors") == 0) return printf("%d\n", count_visitors()) < 0;
  if (strcmp(job, "steward") == 0) return steward_check();
  if (strcmp(job, "outside") == 0 && argc > 2) return outside(argv + 2);
  if (strcmp(job, "unplug") == 0) return unplug();
  if (strcmp(job, "answer") == 0 && argc > 3)
    return answer(argv[2], (uint16_t)strtoul(argv[3], NULL, 10));
  if (strcmp(job, "knock") == 0 && argc > 3)
    return knock(argv[2], (uint16_t)strtoul(argv[3], NULL, 10));
  if (strcmp(job, "link") == 0) {
    fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK);
    return link_serve(STDIN_FILENO, STDOUT_FILENO);
  }
  if (strcmp(job, "run") == 0 && argc > 3) return supervise(argv + 3);
  if (strcmp(job, "sender") == 0 && argc > 2) return follow_sender(strtoul(argv[2], NULL, 10));
  if (strcmp(job, "keep") == 0 && argc > 3) return keep(argv + 3);
  if (strcmp(job, "family") == 0 && argc > 2) return family(argv[2]);
  if (strcmp(job, "tree") == 0 && argc > 3)
    return tree_serve(argv[2], (uint32_t)strtoul(argv[3], NULL, 10));
  if (strcmp(job, "space") == 0 && argc > 3)
    return watch_space(argv[2], strtoull(argv[3], NULL, 10));
  uint32_t uid = argc > 3 ? (uint32_t)strtoul(argv[3], NULL, 10) : 0;
  if (uid == 0) uid = SAME_USER;
  if (strcmp(job, "reap") == 0 && argc > 2) return reap(argv[2], uid);
  if (strcmp(job, "list") == 0 && argc > 3) return census(argv[2], uid);
  if (strcmp(job, "sweep") == 0 && argc > 3) return sweep(argv[2], uid, argv + 4);
  fputs("usage: hh-helper init [SECONDS] | link | run TAG PROGRAM [ARG...] | reap TAG [UID] |"
        " list TAG UID | sweep TAG UID [PID...] | tree DIR GID | sender PORT | visitors |"
        " keep TAG PROGRAM [ARG...] | family TAG | steward | outside NAME [ARG...] | unplug |"
        " answer ADDRESS PORT | knock ADDRESS PORT | space DIR BYTES\n",
        stderr);
  return 2;
}
