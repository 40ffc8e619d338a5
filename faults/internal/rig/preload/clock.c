/* Preloaded into one redis-server, this shifts the wall clock that it sees by
 * the whole seconds in the file that FENCEPOST_FAULTS_CLOCK names. It calls the
 * kernel directly and never allocates, so it is safe inside jemalloc. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile int32_t *shift;

__attribute__((constructor)) static void map_shift(void) {
  const char *path = getenv("FENCEPOST_FAULTS_CLOCK");
  int fd = path ? open(path, O_RDONLY) : -1;
  void *page = mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, fd, 0);
  if (page == MAP_FAILED) abort();
  shift = page;
  close(fd);
}

int clock_gettime(clockid_t id, struct timespec *now) {
  int result = syscall(SYS_clock_gettime, id, now);
  if (result == 0 && shift && (id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE))
    now->tv_sec += *shift;
  return result;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
  int result = syscall(SYS_gettimeofday, now, zone);
  if (result == 0 && shift) now->tv_sec += *shift;
  return result;
}

time_t time(time_t *out) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (out) *out = now.tv_sec;
  return now.tv_sec;
}
