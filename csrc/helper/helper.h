/* The static program inside a sandbox. It only moves bytes and files, and starts and ends
 * processes. */
#ifndef HH_HELPER_H
#define HH_HELPER_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/types.h>

/* The link's frame types. lua/hh/sandbox/link/wire.lua has the same list, with the payloads. */
enum {
  HELLO = 1,
  DATA,
  END,
  CLOSE,
  CREDIT,
  LISTEN,
  CONNECT,
  OPENED,
  ACCEPTED,
  SPAWN,
  EXITED,
  RESIZE,
  BEAT,
  BIND,
  DATAGRAM
};

#define LINK_VERSION 1
#define MAX_PAYLOAD (1 << 20)
#define WINDOW (256 << 10)    /* bytes that the helper may send on a channel before more credit */
#define HOST_WINDOW (1 << 20) /* the same for the host */
#define SAME_USER UINT32_MAX

/* A process to start: six 32-bit numbers (uid, gid, rows, cols, argc, envc), then the folder, the
 * arguments and the environment as NUL-terminated strings, and perhaps the last three below. The
 * strings point into the payload. */
typedef struct {
  uint32_t uid, gid, rows, cols; /* with rows, it gets a terminal */
  char *cwd, **argv, **env;
  const char *groups;  /* further gids, with spaces between */
  const char *shared;  /* a folder; with one, it gets a steward */
  const char *outside; /* the set-uid program that the steward starts for it */
} Launch;

/* On success the caller frees `launch->argv`. */
bool launch_parse(Launch *launch, char *payload, size_t size);

/* Starts it in a session of its own on these three descriptors. Returns -1 with errno set.
 * It does not wait, since the child's user can stop it: `report` is readable after the exec. */
pid_t launch_start(const Launch *launch, const int fds[3], int *report);

/* Reads and closes that descriptor. Returns 0, or the errno with which the child gave up. */
int launch_outcome(int report);

/* Makes this process the launch's user, with its groups. */
bool launch_take_account(const Launch *launch);

/* Returns only in a grandchild, which is under the filter and still root, or with errno set.
 * `steward_check` is a subcommand, which prints why this kernel allows no steward. */
bool steward_enter(const Launch *launch, int report);
int steward_check(void);

/* Replaces this process's arguments, as `ps` shows them. */
#define STEWARD_TITLE "hh-steward"
void retitle(const char *title);

/* Sends or receives up to eight descriptors. */
bool pass_fds(int socket, int *fds, size_t count, bool sending);

/* `share_filter` installs the filter, and returns its listener or -1. The others are the steward's:
 * `share_prepare` returns whether the kernel is to make the call, which otherwise just succeeds. */
struct seccomp_data;
int share_filter(void);
void share_start(const Launch *launch);
bool share_prepare(const Launch *launch, pid_t caller, const struct seccomp_data *data);

/* The subcommand `outside` makes this call, which means nothing to the kernel. The steward answers
 * with `outside_start`, which gives the caller a socket and returns its number there, or -1. */
enum { OUTSIDE_CALL = SYS_prctl, OUTSIDE_OPTION = 0x68686868 };
int outside(char **argv);
int outside_start(const Launch *launch, int listener, uint64_t call, pid_t caller);

typedef union {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} Address;

/* The socket that a LISTEN, CONNECT or BIND frame asks for, and its port. Returns -1 with errno
 * set. */
int loopback_open(int type, const char *payload, size_t size, uint16_t *port);

/* A wait status as a shell reports it. */
int exit_code(int status);

/* A descriptor that becomes readable on SIGCHLD and SIGTERM. */
int watch_signals(void);

/* For a subreaper: kills that process group, if any, and all else below us, and waits until they
 * are gone. */
void kill_descendants(pid_t group);

/* How many other processes were started from outside this container, as by an engine's `exec`. */
int count_visitors(void);

/* Changes in folders, by inotify. `watch_add` returns the watch of an open folder, or -1.
 * `watch_drain` writes the events so far; the next one after that puts a NUL on stderr. */
void watch_start(void);
int watch_add(int folder);
bool watch_drain(FILE *events);

/* Each is one subcommand, and returns the exit code. */
int link_serve(int in, int out);
int supervise(char **argv);
int follow_sender(unsigned long port);
int keep(char **argv);
int tree_serve(const char *folder, uint32_t gid);

/* Prints the bytes left on a folder's disk, each time that they are under the reserve and have
 * halved. A disk of less than twice the reserve is a cap that someone chose, and is left to fill.
 */
int watch_space(const char *folder, uint64_t reserve);

/* `unplug` takes down every network interface but the loopback. `answer` accepts connections for
 * ever, and `knock` prints whether one can be made. */
int unplug(void);
int answer(const char *text, uint16_t port);
int knock(const char *text, uint16_t port);

/* These three are about an agent's processes: its account's, and those below its supervisors.
 * `reap` ends them all. `census` prints their pids. `sweep` ends all but the spared ones, and
 * prints the commands of the first few. */
int reap(const char *tag, uint32_t uid);
int census(const char *tag, uint32_t uid);
int sweep(const char *tag, uint32_t uid, char **spared);

/* Prints a line for each process below the supervisors with this tag: its pid, its parent's, its
 * start, and 1 if it is a supervisor itself. Then "now" and the time. Times are in milliseconds. */
int family(const char *tag);

#endif
