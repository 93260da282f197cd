/* Lets each account of a group do to the files in one folder what their owners can. A seccomp
 * filter holds each call that changes a file. The steward finds that file with the caller's own
 * rights, and gives it to the caller or opens it to the group. The kernel then makes the call, and
 * judges it as ever, so a caller that changes the path meanwhile gains nothing. */
#include "helper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__x86_64__)
#define ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCH AUDIT_ARCH_AARCH64
#else
#define ARCH 0 /* no call is held */
#endif

#define FIRST_PERSON 1000 /* lower uids are the system's */
#define WRITING (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)
#define WANTED (STATX_BASIC_STATS | STATX_MNT_ID)

enum { FCHMODAT2 = 452, SETXATTRAT = 463, REMOVEXATTRAT = 466 }; /* too new for the headers */

/* What a call needs: to own the file, to write it or else make it, to make it, to write its folder,
 * or that and to write it too if it is a folder. */
typedef enum { OWN, WRITE, MAKE, REMOVE, MOVE } Need;

/* The others are the places of arguments, from 1 on. A rename has a row for each path. What a hard
 * link leads to has none: git clone copies a file that it may not link, and stops if the owner
 * changes. */
typedef struct {
  int number;
  Need need;
  int fd, path;
  int flags; /* for OWN, where AT_SYMLINK_NOFOLLOW may be, or LINK if it never follows */
  int mask;  /* if any, it is held only with one of these flags */
} Call;

enum { LINK = -1 };

// clang-format off
static const Call CALLS[] = {
  {SYS_openat, WRITE, 1, 2, 3, WRITING}, {SYS_openat2, WRITE, 1, 2, 3, 0},
  {SYS_faccessat, WRITE, 1, 2, 3, W_OK}, {SYS_faccessat2, WRITE, 1, 2, 3, W_OK},
  {SYS_truncate, WRITE, 0, 1, 0, 0},     {SYS_unlinkat, REMOVE, 1, 2, LINK, 0},
  {SYS_mkdirat, MAKE, 1, 2, LINK, 0},    {SYS_mknodat, MAKE, 1, 2, LINK, 0},
  {SYS_symlinkat, MAKE, 2, 3, LINK, 0},  {SYS_linkat, MAKE, 3, 4, LINK, 0},
  {SYS_renameat, MOVE, 1, 2, LINK, 0},   {SYS_renameat, REMOVE, 3, 4, LINK, 0},
  {SYS_renameat2, MOVE, 1, 2, LINK, 0},  {SYS_renameat2, REMOVE, 3, 4, LINK, 0},
  {SYS_fchmod, OWN, 1, 0, 0, 0},         {SYS_fchmodat, OWN, 1, 2, 0, 0},
  {FCHMODAT2, OWN, 1, 2, 4, 0},          {SYS_utimensat, OWN, 1, 2, 4, 0},
  {SYS_fchown, OWN, 1, 0, 0, 0},         {SYS_fchownat, OWN, 1, 2, 5, 0},
  {SYS_setxattr, OWN, 0, 1, 0, 0},       {SYS_removexattr, OWN, 0, 1, 0, 0},
  {SYS_lsetxattr, OWN, 0, 1, LINK, 0},   {SYS_lremovexattr, OWN, 0, 1, LINK, 0},
  {SYS_fsetxattr, OWN, 1, 0, 0, 0},      {SYS_fremovexattr, OWN, 1, 0, 0, 0},
  {SETXATTRAT, OWN, 1, 2, 3, 0},         {REMOVEXATTRAT, OWN, 1, 2, 3, 0},
#ifdef __x86_64__
  {SYS_open, WRITE, 0, 1, 2, WRITING},   {SYS_creat, WRITE, 0, 1, 0, 0},
  {SYS_access, WRITE, 0, 1, 2, W_OK},    {SYS_symlink, MAKE, 0, 2, LINK, 0},
  {SYS_mkdir, MAKE, 0, 1, LINK, 0},      {SYS_mknod, MAKE, 0, 1, LINK, 0},
  {SYS_unlink, REMOVE, 0, 1, LINK, 0},   {SYS_rmdir, REMOVE, 0, 1, LINK, 0},
  {SYS_link, MAKE, 0, 2, LINK, 0},
  {SYS_rename, MOVE, 0, 1, LINK, 0},     {SYS_rename, REMOVE, 0, 2, LINK, 0},
  {SYS_chown, OWN, 0, 1, 0, 0},          {SYS_lchown, OWN, 0, 1, LINK, 0},
  {SYS_chmod, OWN, 0, 1, 0, 0},          {SYS_futimesat, OWN, 1, 2, 0, 0},
  {SYS_utime, OWN, 0, 1, 0, 0},          {SYS_utimes, OWN, 0, 1, 0, 0},
#endif
};
// clang-format on
#define COUNT (sizeof CALLS / sizeof *CALLS)

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(test, value, skipped) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, skipped)
#define GIVE(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)

int share_filter(void) {
  /* A process that is not dumpable, as sftp-server makes itself, would be closed to the steward. */
  struct sock_filter code[16 + 5 * COUNT] = {LOAD(arch),
                                             BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCH, 1, 0),
                                             GIVE(ALLOW),
                                             LOAD(nr),
                                             UNLESS(BPF_JEQ, OUTSIDE_CALL, 6),
                                             LOAD(args[0]),
                                             UNLESS(BPF_JEQ, OUTSIDE_OPTION, 1),
                                             GIVE(USER_NOTIF),
                                             UNLESS(BPF_JEQ, PR_SET_DUMPABLE, 1),
                                             GIVE(ERRNO),
                                             GIVE(ALLOW)};
  unsigned short size = 11;
  for (const Call *call = CALLS; call < CALLS + COUNT; call++) {
    struct sock_filter *row = code + size;
    code[size++] = (struct sock_filter)UNLESS(BPF_JEQ, (uint32_t)call->number, call->mask ? 4 : 1);
    if (call->mask) {
      code[size++] = (struct sock_filter)LOAD(args);
      row[1].k += 8 * (uint32_t)(call->flags - 1);
      code[size++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JSET, (uint32_t)call->mask, 1, 0);
      code[size++] = (struct sock_filter)GIVE(ALLOW);
    }
    code[size++] = (struct sock_filter)GIVE(USER_NOTIF);
  }
  code[size++] = (struct sock_filter)GIVE(ALLOW);
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) return -1;
  /* From Linux 5.19 on, a signal need not interrupt a call that the steward has begun on. */
  struct sock_fprog program = {size, code};
  unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | 1 << 5, &program);
  if (listener < 0) listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
  return (int)listener;
}

static struct statx top;

void share_start(const Launch *launch) {
  statx(AT_FDCWD, launch->shared, 0, WANTED, &top);
  setfsgid(launch->gid);
  setfsuid(launch->uid);
}

/* The mount is compared too, since a caller with a namespace of its own can put anything anywhere.
 */
static bool is_shared(const Launch *launch, const char *handle, const struct statx *file) {
  char path[PATH_MAX] = "";
  size_t size = strlen(launch->shared);
  return file->stx_mnt_id == top.stx_mnt_id && readlink(handle, path, sizeof path - 1) > 0 &&
         strncmp(path, launch->shared, size) == 0 && path[size] == '/' &&
         !strstr(path, " (deleted)");
}

/* A folder that is to be written is opened to the group, since two may work in it at once. */
static void open_up(const Launch *launch, int fd, const struct statx *file, bool to_own) {
  unsigned mode = file->stx_mode;
  char handle[32];
  if (file->stx_uid == launch->uid || file->stx_gid != launch->gid) return;
  if (!to_own && (mode & S_IWGRP || !(mode & S_IWUSR))) return;
  /* The system's files, and those that may have a name elsewhere, must be the group's to write. */
  bool guarded = file->stx_uid < FIRST_PERSON || (file->stx_nlink > 1 && !S_ISDIR(mode));
  if (guarded && !(mode & S_IWGRP)) return;
  snprintf(handle, sizeof handle, "/proc/self/fd/%d", fd);
  if (!is_shared(launch, handle, file)) return;
  setfsuid(0);
  if (!to_own && S_ISDIR(mode) && mode & S_IXGRP)
    chmod(handle, (mode & 07777) | S_IWGRP);
  else
    (void)!fchownat(fd, "", launch->uid, (gid_t)-1, AT_EMPTY_PATH);
  setfsuid(launch->uid);
}

/* Returns false for a call that would give the shared folder itself another owner, mode or time. */
static bool meet(const Launch *launch, Need need, char *path, bool follow) {
  struct statx file = {0};
  int fd = need == REMOVE ? -1 : open(path, O_PATH | (follow ? 0 : O_NOFOLLOW));
  if (fd >= 0 && statx(fd, "", AT_EMPTY_PATH, WANTED, &file) == 0 &&
      (need == OWN || need == WRITE || (need == MOVE && S_ISDIR(file.stx_mode))))
    open_up(launch, fd, &file, need == OWN);
  if (fd >= 0) close(fd);
  if (need == OWN) return file.stx_ino != top.stx_ino || file.stx_mnt_id != top.stx_mnt_id;
  if (fd >= 0 && need != MOVE) return true;
  size_t size = strlen(path);
  while (size > 0 && path[size - 1] == '/') size--;
  while (size > 0 && path[size - 1] != '/') size--;
  path[size] = '\0';
  fd = open(path, O_PATH);
  if (fd >= 0 && statx(fd, "", AT_EMPTY_PATH, WANTED, &file) == 0)
    open_up(launch, fd, &file, false);
  if (fd >= 0) close(fd);
  return true;
}

bool share_prepare(const Launch *launch, pid_t caller, const struct seccomp_data *data) {
  char path[PATH_MAX + 64];
  snprintf(path, sizeof path, "/proc/%d/mem", caller);
  int memory = open(path, O_RDONLY);
  bool proceed = true;
  for (const Call *call = CALLS; memory >= 0 && call < CALLS + COUNT; call++) {
    if (call->number != data->nr) continue;
    char name[PATH_MAX] = "";
    int fd = call->fd ? (int)data->args[call->fd - 1] : AT_FDCWD;
    uint64_t address = call->path ? data->args[call->path - 1] : 0;
    uint64_t flags = call->flags > 0 ? data->args[call->flags - 1] : 0;
    if (address && pread(memory, name, sizeof name - 1, (off_t)address) <= 0) continue;
    if (call->number == SYS_openat2 &&
        (pread(memory, &flags, sizeof flags, (off_t)flags) <= 0 || !(flags & WRITING)))
      continue;
    const char *slash = name[0] ? "/" : "";
    if (strncmp(name, "/proc/self/", 11) == 0) /* as glibc names a file that it has open */
      snprintf(path, sizeof path, "/proc/%d/%s", caller, name + 11);
    else if (name[0] == '/')
      snprintf(path, sizeof path, "%s", name);
    else if (fd == AT_FDCWD)
      snprintf(path, sizeof path, "/proc/%d/cwd%s%s", caller, slash, name);
    else
      snprintf(path, sizeof path, "/proc/%d/fd/%d%s%s", caller, fd, slash, name);
    bool at_link = call->flags == LINK || (call->need == OWN && flags & AT_SYMLINK_NOFOLLOW);
    proceed = meet(launch, call->need, path, !name[0] || !at_link) && proceed;
  }
  if (memory >= 0) close(memory);
  return proceed;
}
