/* Finds an agent's or a shell's processes in /proc, and ends them. */
#include "helper.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TRIES 250
#define PAUSE_US 2000
#define DEEPEST 256      /* ancestors that are looked at */
#define STARTED_FIELD 22 /* of /proc/PID/stat */
#define MOST_NAMED 8     /* of the processes that a sweep ends */

/* The processes of an account, and those below the supervisors whose tag starts with this one. */
typedef struct {
  const char *tag;
  uint32_t uid;
  char **spared; /* pids */
} Agent;

typedef bool (*Filter)(pid_t pid, const Agent *agent);

/* Reads the start of /proc/PID/NAME, and ends it with two NULs. Returns its size. */
static size_t read_proc(pid_t pid, const char *name, char *text, size_t size) {
  snprintf(text, size, "/proc/%d/%s", pid, name);
  int fd = open(text, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  ssize_t count = read(fd, text, size - 2);
  close(fd);
  if (count <= 0) return 0;
  text[count] = text[count + 1] = '\0';
  return (size_t)count;
}

/* The first number on that line of a process's status; -1 if it is gone or a zombie. */
static long status_of(pid_t pid, const char *line) {
  char text[2048];
  if (!read_proc(pid, "status", text, sizeof text)) return -1;
  if (strstr(text, "\nState:\tZ")) {
    /* A process whose first thread has ended looks like a zombie, but it has other threads. */
    const char *threads = strstr(text, "\nThreads:\t");
    if (!threads || strtol(threads + strlen("\nThreads:\t"), NULL, 10) <= 1) return -1;
  }
  const char *found = strstr(text, line);
  return found ? strtol(found + strlen(line), NULL, 10) : -1;
}

static pid_t parent_of(pid_t pid) {
  return (pid_t)status_of(pid, "\nPPid:\t");
}

static bool is_my_child(pid_t pid, const Agent *unused) {
  (void)unused;
  return parent_of(pid) == getpid();
}

static bool has_account(pid_t pid, const Agent *agent) {
  return agent->uid != SAME_USER && status_of(pid, "\nUid:\t") == (long)agent->uid;
}

/* Anyone can have these words among their arguments, so it must also be this program, run by us. */
static bool supervises(pid_t pid, const Agent *agent) {
  char text[4096];
  struct stat own, other;
  if (!read_proc(pid, "cmdline", text, sizeof text)) return false;
  const char *job = text + strlen(text) + 1;
  if (strcmp(job, "run") != 0 && strcmp(job, "keep") != 0) return false;
  if (strncmp(job + strlen(job) + 1, agent->tag, strlen(agent->tag)) != 0) return false;
  snprintf(text, sizeof text, "/proc/%d/exe", pid);
  return status_of(pid, "\nUid:\t") == (long)getuid() && stat(text, &other) == 0 &&
         stat("/proc/self/exe", &own) == 0 && own.st_ino == other.st_ino;
}

static bool is_agents(pid_t pid, const Agent *agent) {
  if (has_account(pid, agent)) return true;
  for (int depth = 0; depth < DEEPEST && (pid = parent_of(pid)) > 1; depth++)
    if (supervises(pid, agent)) return true;
  return false;
}

/* Signals each process that passes the filter, and returns how many did. */
static int signal_each(Filter filter, const Agent *agent, int number) {
  DIR *proc = opendir("/proc");
  if (!proc) return 0;
  int count = 0;
  for (const struct dirent *entry; (entry = readdir(proc));) {
    pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
    if (pid <= 1 || !filter(pid, agent)) continue;
    kill(pid, number);
    if (number) kill(pid, SIGCONT);
    count++;
  }
  closedir(proc);
  return count;
}

/* As a subreaper we inherit every orphan below us, so killing children until there are none
 * reaches those that left the session too. */
void kill_descendants(pid_t group) {
  if (group) kill(-group, SIGKILL);
  for (pid_t done; (done = waitpid(-1, NULL, WNOHANG)) >= 0;) {
    if (done > 0) continue;
    signal_each(is_my_child, NULL, SIGKILL);
    usleep(PAUSE_US);
  }
}

static bool is_visitor(pid_t pid, const Agent *unused) {
  (void)unused;
  return pid != getpid() && parent_of(pid) == 0;
}

int count_visitors(void) {
  return signal_each(is_visitor, NULL, 0);
}

/* One call as that user, which a fork bomb cannot outrun. It spares only its caller. */
static bool kill_account(uint32_t uid) {
  uid_t own = getuid();
  if (setresuid(uid, uid, own) < 0) return false;
  kill(-1, SIGKILL);
  return setresuid(own, own, own) == 0;
}

int reap(const char *tag, uint32_t uid) {
  Agent agent = {tag, uid, NULL};
  for (int tries = 0; tries < TRIES; tries++) {
    if (uid != SAME_USER && !kill_account(uid)) return 1;
    if (signal_each(supervises, &agent, SIGTERM) + signal_each(has_account, &agent, 0) == 0)
      return 0;
    usleep(PAUSE_US);
  }
  return 1;
}

static bool print_pid(pid_t pid, const Agent *agent) {
  return is_agents(pid, agent) && printf("%d\n", pid) > 0;
}

int census(const char *tag, uint32_t uid) {
  signal_each(print_pid, &(Agent){tag, uid, NULL}, 0);
  return 0;
}

static bool print_relative(pid_t pid, const Agent *agent) {
  char text[1024];
  if (!is_agents(pid, agent) || !read_proc(pid, "stat", text, sizeof text)) return false;
  const char *field = strrchr(text, ')'); /* the end of the second, its name */
  for (int number = 2; field && number < STARTED_FIELD; number++) field = strchr(field + 1, ' ');
  if (!field) return false;
  long long start = strtoll(field, NULL, 10) * 1000 / sysconf(_SC_CLK_TCK);
  return printf("%d %d %lld %d\n", pid, parent_of(pid), start, supervises(pid, agent)) > 0;
}

int family(const char *tag) {
  signal_each(print_relative, &(Agent){tag, SAME_USER, NULL}, 0);
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  printf("now %lld\n", now.tv_sec * 1000LL + now.tv_nsec / 1000000);
  return 0;
}

static bool is_stray(pid_t pid, const Agent *agent) {
  for (char **spared = agent->spared; *spared; spared++)
    if (strtol(*spared, NULL, 10) == pid) return false;
  return is_agents(pid, agent);
}

static bool print_stray(pid_t pid, const Agent *agent) {
  static int named;
  char text[200];
  if (!is_stray(pid, agent)) return false;
  size_t size = named < MOST_NAMED ? read_proc(pid, "cmdline", text, sizeof text) : 0;
  if (size && strcmp(text, STEWARD_TITLE) == 0 && !has_account(pid, agent)) return true;
  named++;
  for (size_t i = 0; i < size; i++) putchar((unsigned char)text[i] < ' ' ? ' ' : text[i]);
  if (size) putchar('\n');
  return true;
}

int sweep(const char *tag, uint32_t uid, char **spared) {
  Agent agent = {tag, uid, spared};
  if (!signal_each(print_stray, &agent, 0)) return 0;
  for (int tries = 0; tries < TRIES; tries++) {
    if (!signal_each(is_stray, &agent, SIGKILL)) return 0;
    usleep(PAUSE_US);
  }
  return 1;
}
