/* Lists, reads and replaces the files under one folder, as root, among accounts that may change
 * them at any moment. So no path is ever resolved by the kernel: each name is opened in its parent,
 * and a symbolic link is never followed. The other end is workspace/history/tree/files.lua. */
#include "helper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000
#define DRAFT ".hh-draft"

enum { FRESH = 1, PRIVATE = 2, LINKED = 4 };

/* A path and the data follow it. The reply is an errno, a size, and that many bytes. */
typedef struct {
  uint32_t verb, mode, uid, gid, flags, path_size, data_size, limit;
  uint64_t stamp; /* what the host last saw there, or 0 for nothing; where a get starts */
} Request;

typedef struct {
  uint32_t mode, uid, gid, flags;
  uint64_t size, stamp, inode, born;
} Entry;

/* A path's last name, and the folder that holds it. */
typedef struct {
  int folder;
  const char *name;
  bool hidden; /* the group cannot get this far */
} Place;

static uint32_t group;

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME_COARSE, &time); /* the clock that stamps files */
  return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t nanoseconds(struct statx_timestamp time) {
  return (uint64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

static bool describe(int folder, const char *name, Entry *entry) {
  struct statx s;
  uint64_t asked = now();
  if (statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &s))
    return false;
  *entry = (Entry){.mode = s.stx_mode, .uid = s.stx_uid, .gid = s.stx_gid, .inode = s.stx_ino};
  entry->born = s.stx_mask & STATX_BTIME ? nanoseconds(s.stx_btime) : 0;
  entry->stamp = mix(mix(mix(s.stx_ino, s.stx_mode), s.stx_uid), s.stx_gid);
  if (!S_ISDIR(s.stx_mode)) {
    uint64_t changed = nanoseconds(s.stx_ctime);
    entry->size = s.stx_size;
    entry->stamp = mix(mix(mix(entry->stamp, s.stx_size), changed), nanoseconds(s.stx_mtime));
    /* Another write in the same tick of the file system's clock would leave the stamp as it is. */
    if (changed + (s.stx_ctime.tv_nsec ? SECOND / 50 : 2 * SECOND) > asked) entry->flags = FRESH;
    if (s.stx_nlink > 1) entry->flags |= LINKED;
  }
  entry->stamp |= 1;
  return true;
}

static bool group_may(const Entry *entry, uint32_t access) {
  return ((entry->gid == group ? entry->mode >> 3 : entry->mode) & access) == access;
}

/* Whatever it returns, the caller closes `place->folder`. */
static bool find(Place *place, int top, char *path, bool judge) {
  *place = (Place){.folder = dup(top)};
  while (place->folder >= 0) {
    Entry entry;
    place->name = strsep(&path, "/");
    errno = EINVAL;
    if (strcmp(place->name, "..") == 0) return false;
    if (!path) return true;
    int inner = openat(place->folder, place->name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (inner < 0) return false;
    close(place->folder);
    place->folder = inner;
    if (judge && !(describe(inner, "", &entry) && group_may(&entry, R_OK | X_OK)))
      place->hidden = true;
  }
  return false;
}

/* Like `find`, but a folder below the last one is found from there, or depth would cost its square.
 * This is only for listings, and the drain that starts each scan forgets that folder. */
static bool find_next(Place *place, int top, char *path) {
  static char last[4096];
  static int folder = -1;
  size_t known = strlen(last), size = strlen(path);
  if (strncmp(path, last, known) != 0) known = 0;
  while (size > 0 && path[size - 1] != '/') size--;
  snprintf(last, sizeof last, "%.*s", size < sizeof last ? (int)size : 0, path);
  bool found = find(place, known ? folder : top, path + known, false);
  int error = errno;
  close(folder);
  folder = found ? dup(place->folder) : -1;
  if (folder < 0) last[0] = 0;
  errno = error;
  return found;
}

/* The folder's watch, or -1. Then, unless the host has their stamp, each entry with its name and a
 * stamp for them all. */
static bool list(const Place *place, const Request *request, FILE *reply) {
  int fd = openat(place->folder, place->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  DIR *folder = fd < 0 ? NULL : fdopendir(fd);
  if (!folder) return false;
  int32_t watch = request->limit ? watch_add(fd) : -1;
  fwrite(&watch, sizeof watch, 1, reply);
  uint64_t stamp = 1, flags = 0;
  struct dirent *item;
  while (errno = 0, (item = readdir(folder))) {
    Entry entry;
    if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0) continue;
    if (!describe(fd, item->d_name, &entry)) {
      if (errno == ENOENT) continue;
      break;
    }
    fwrite(&entry, sizeof entry, 1, reply);
    fwrite(item->d_name, strlen(item->d_name) + 1, 1, reply);
    for (const char *at = item->d_name; *at; at++) stamp = mix(stamp, (uint8_t)*at);
    stamp = mix(stamp, entry.stamp);
    flags |= entry.flags;
  }
  int error = errno;
  closedir(folder);
  stamp = flags & FRESH ? 0 : stamp | 1;
  fwrite(&stamp, sizeof stamp, 1, reply);
  if (stamp && stamp == request->stamp) fseek(reply, sizeof watch, SEEK_SET);
  errno = error;
  return !error;
}

/* The entry, then a file's bytes or a link's target. */
static bool get(const Place *place, const Request *request, FILE *reply) {
  static char bytes[1 << 16];
  Entry entry;
  bool is_link = S_ISLNK(request->mode);
  int how = is_link ? O_PATH : O_RDONLY | O_NONBLOCK | O_NOCTTY;
  int fd = openat(place->folder, place->name, how | O_NOFOLLOW);
  if (fd < 0) return false;
  ssize_t count = -1;
  errno = ESTALE;
  if (describe(fd, "", &entry) && (entry.mode & S_IFMT) == (request->mode & S_IFMT)) {
    if (place->hidden || !group_may(&entry, R_OK)) entry.flags |= PRIVATE;
    fwrite(&entry, sizeof entry, 1, reply);
    size_t total = 0;
    do {
      count = is_link ? readlinkat(fd, "", bytes, sizeof bytes)
                      : pread(fd, bytes, sizeof bytes, (off_t)(request->stamp + total));
      total += count > 0 ? fwrite(bytes, 1, (size_t)count, reply) : 0;
    } while (count > 0 && !is_link && total <= request->limit);
  }
  close(fd);
  return count >= 0;
}

static bool is_unchanged(int folder, const char *name, const Request *request) {
  Entry entry = {0};
  if (!describe(folder, name, &entry) && errno != ENOENT) return false;
  errno = ESTALE;
  return entry.stamp == request->stamp;
}

static bool give_away(int fd, const Request *request) {
  return geteuid() != 0 || fchownat(fd, "", request->uid, request->gid, AT_EMPTY_PATH) == 0;
}

/* Makes a folder, or changes its mode. A new one starts with a mode that no folder in use has, so
 * one that was slipped into its place is not given away. */
static bool put_folder(const Place *place, const Request *request) {
  if (!request->stamp && mkdirat(place->folder, place->name, S_IRUSR) < 0) return false;
  int fd = openat(place->folder, place->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (fd < 0) return false;
  Entry entry;
  errno = ESTALE;
  bool ok = describe(fd, "", &entry) &&
            (request->stamp ? entry.stamp == request->stamp : (entry.mode & 0777) == S_IRUSR) &&
            give_away(fd, request) && fchmod(fd, request->mode & 07777) == 0;
  close(fd);
  return ok;
}

static bool draft_link(const Place *place, const Request *request, const char *target) {
  if (symlinkat(target, place->folder, DRAFT) < 0) return false;
  Entry entry;
  int fd = openat(place->folder, DRAFT, O_PATH | O_NOFOLLOW);
  if (fd < 0) return false;
  bool ok = describe(fd, "", &entry) && S_ISLNK(entry.mode) && give_away(fd, request);
  close(fd);
  return ok;
}

static bool draft_file(const Place *place, const Request *request, const char *data) {
  int fd = openat(place->folder, DRAFT, O_WRONLY | O_CREAT | O_EXCL, 0);
  if (fd < 0) return false;
  Entry wanted = {.mode = request->mode & 0777, .gid = request->gid};
  /* It may have been a folder above it that kept it from the group, and is now gone. */
  if (request->flags & PRIVATE && !place->hidden && group_may(&wanted, R_OK)) wanted.mode &= 0700;
  errno = ENOSPC;
  bool ok = write(fd, data, request->data_size) == (ssize_t)request->data_size &&
            give_away(fd, request) && fchmod(fd, wanted.mode) == 0;
  return close(fd) == 0 && ok;
}

/* A file is replaced and never written to, since it may be a hard link to one outside. */
static bool put(const Place *place, const Request *request, const char *data) {
  if (S_ISDIR(request->mode)) return put_folder(place, request);
  unlinkat(place->folder, DRAFT, 0);
  if ((S_ISLNK(request->mode) ? draft_link : draft_file)(place, request, data) &&
      is_unchanged(place->folder, place->name, request) &&
      renameat(place->folder, DRAFT, place->folder, place->name) == 0)
    return true;
  int error = errno;
  unlinkat(place->folder, DRAFT, 0);
  errno = error;
  return false;
}

static bool perform(const Place *place, const Request *request, const char *data, FILE *reply) {
  Entry entry;
  uint64_t time = now();
  switch (request->verb) {
  case 'W': return fwrite(&time, sizeof time, 1, reply) && watch_drain(reply);
  case 'S':
    return describe(place->folder, place->name, &entry) && fwrite(&entry, sizeof entry, 1, reply);
  case 'L': return list(place, request, reply);
  case 'G': return get(place, request, reply);
  case 'P': return put(place, request, data);
  case 'D':
    return is_unchanged(place->folder, place->name, request) &&
           unlinkat(place->folder, place->name, S_ISDIR(request->mode) ? AT_REMOVEDIR : 0) == 0;
  default: return fflush(stdout) == 0; /* the end of a batch */
  }
}

static char *receive(size_t size) {
  char *bytes = calloc(size + 1, 1);
  if (!bytes || fread(bytes, 1, size, stdin) != size) exit(1);
  return bytes;
}

int tree_serve(const char *folder, uint32_t gid) {
  static char output[1 << 16];
  char *bytes = NULL;
  size_t size = 0;
  int top = open(folder, O_PATH | O_DIRECTORY);
  FILE *reply = top < 0 ? NULL : open_memstream(&bytes, &size);
  if (!reply) {
    perror(folder);
    return 1;
  }
  group = gid;
  setvbuf(stdout, output, _IOFBF, sizeof output);
  watch_start();
  for (Request request; fread(&request, sizeof request, 1, stdin) == 1;) {
    char *path = receive(request.path_size), *data = receive(request.data_size);
    Place place;
    rewind(reply);
    bool lists = request.verb == 'L' || request.verb == 'W';
    bool ok = (lists ? find_next(&place, top, path) : find(&place, top, path, true)) &&
              perform(&place, &request, data, reply);
    uint32_t head[2] = {ok ? 0 : (uint32_t)errno, ok ? (uint32_t)ftell(reply) : 0};
    if (ferror(reply) || fflush(reply)) exit(1);
    if (request.verb) {
      fwrite(head, sizeof head, 1, stdout);
      fwrite(bytes, 1, head[1], stdout);
    }
    close(place.folder);
    free(path);
    free(data);
  }
  exit(0);
}
