/*
 * As much of Android's C library, on arm64, as Seam and Go's runtime use. With symbols.txt it takes
 * the place of the NDK: the build makes each standard header include this one.
 */
#ifndef SEAM_BIONIC_H
#define SEAM_BIONIC_H

/* Without this, Go's runtime finds a thread's stack in a way that Android lacks. */
#define __BIONIC__ 1

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

typedef long ssize_t, off_t, time_t;
typedef unsigned uid_t, gid_t;

int *__errno(void);
#define errno (*__errno())
#define EAGAIN 11
#define EINVAL 22

void abort(void) __attribute__((noreturn));
void *malloc(size_t);
void *calloc(size_t, size_t);
void free(void *);
int setenv(const char *, const char *, int);
int unsetenv(const char *);
int clearenv(void);

void *memcpy(void *, const void *, size_t);
void *memset(void *, int, size_t);
size_t strlen(const char *);
char *strerror(int);

typedef struct __sFILE FILE;
extern FILE *stderr;
int fprintf(FILE *, const char *, ...);
int vfprintf(FILE *, const char *, va_list);

struct timespec {
  time_t tv_sec;
  long tv_nsec;
};
int nanosleep(const struct timespec *, struct timespec *);

#define MAP_FAILED ((void *)-1)
void *mmap(void *, size_t, int, int, int, off_t);
int munmap(void *, size_t);

int setuid(uid_t);
int setgid(gid_t);
int seteuid(uid_t);
int setegid(gid_t);
int setreuid(uid_t, uid_t);
int setregid(gid_t, gid_t);
int setresuid(uid_t, uid_t, uid_t);
int setresgid(gid_t, gid_t, gid_t);
int setgroups(size_t, const gid_t *);

typedef struct {
  unsigned long bits;
} sigset_t;
typedef struct siginfo siginfo_t;
struct sigaction {
  int sa_flags;
  union {
    void (*sa_handler)(int);
    void (*sa_sigaction)(int, siginfo_t *, void *);
  };
  sigset_t sa_mask;
  void (*sa_restorer)(void);
};
#define SIG_SETMASK 2
#define SA_SIGINFO 4
#define SA_RESTORER 0x04000000
int sigaction(int, const struct sigaction *, struct sigaction *);
int sigemptyset(sigset_t *);
int sigfillset(sigset_t *);
int sigaddset(sigset_t *, int);
int sigismember(const sigset_t *, int);

typedef long pthread_t;
typedef int pthread_key_t;
typedef struct {
  uint64_t opaque[7];
} pthread_attr_t;
typedef struct {
  int32_t opaque[10];
} pthread_mutex_t;
typedef struct {
  int32_t opaque[12];
} pthread_cond_t;
#define PTHREAD_MUTEX_INITIALIZER {{0}}
#define PTHREAD_COND_INITIALIZER {{0}}
#define PTHREAD_CREATE_DETACHED 1
pthread_t pthread_self(void);
int pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int pthread_sigmask(int, const sigset_t *, sigset_t *);
int pthread_getattr_np(pthread_t, pthread_attr_t *);
int pthread_attr_init(pthread_attr_t *);
int pthread_attr_destroy(pthread_attr_t *);
int pthread_attr_setdetachstate(pthread_attr_t *, int);
int pthread_attr_getstack(const pthread_attr_t *, void **, size_t *);
int pthread_attr_getstacksize(const pthread_attr_t *, size_t *);
int pthread_mutex_lock(pthread_mutex_t *);
int pthread_mutex_unlock(pthread_mutex_t *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
int pthread_cond_broadcast(pthread_cond_t *);
int pthread_key_create(pthread_key_t *, void (*)(void *));
int pthread_setspecific(pthread_key_t, const void *);

typedef struct {
  const char *dli_fname;
  void *dli_fbase;
  const char *dli_sname;
  void *dli_saddr;
} Dl_info;
#define RTLD_LAZY 1
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
int dlclose(void *);
char *dlerror(void);
int dladdr(const void *, Dl_info *);

#define ANDROID_LOG_FATAL 7
int __android_log_vprint(int, const char *, const char *, va_list);
int __system_property_get(const char *, char *);

#endif
