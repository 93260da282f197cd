/* Watches a disk fill. No event tells of that, so it looks, and seldom while there is room. */
#include "helper.h"

#include <stdio.h>
#include <sys/statvfs.h>
#include <time.h>

#define FASTEST_BYTES_A_MS 2000000
#define LEAST_MS 200

int watch_space(const char *folder, uint64_t reserve) {
  struct statvfs disk;
  for (uint64_t most = 0; statvfs(folder, &disk) == 0;) {
    if ((uint64_t)disk.f_blocks * disk.f_frsize < 2 * reserve) return 0;
    uint64_t left = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (left < reserve && left < most / 2) {
      if (printf("%llu\n", (unsigned long long)left) < 0 || fflush(stdout) != 0) break;
      most = 0;
    }
    most = left > most ? left : most;
    uint64_t ms = LEAST_MS + (left > reserve ? (left - reserve) / FASTEST_BYTES_A_MS : 0);
    nanosleep(&(struct timespec){(time_t)(ms / 1000), (long)(ms % 1000) * 1000000}, NULL);
  }
  return 1;
}
