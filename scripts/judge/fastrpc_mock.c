// Stands for libcdsprpc.so, as far as ONNX Runtime's QNN provider uses it, and reports each call.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_BLOCKS = 256 };

static struct {
  void *address;
  size_t size;
  int fd;
} blocks[MOST_BLOCKS];

static int find(void *address) {
  for (int i = 0; i < MOST_BLOCKS; i++) {
    if (blocks[i].address == address) return i;
  }
  return -1;
}

void *rpcmem_alloc(int heap, uint32_t flags, int size) {
  int i = find(NULL), fd = memfd_create("rpcmem", MFD_CLOEXEC);
  if (i < 0 || fd < 0 || ftruncate(fd, size)) return NULL;
  void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) return NULL;
  fprintf(stderr, "rpcmem_alloc heap %d flags %u\n", heap, flags);
  blocks[i].size = size;
  blocks[i].fd = fd;
  return blocks[i].address = address;
}

void rpcmem_free(void *address) {
  int i = find(address);
  fputs("rpcmem_free\n", stderr);
  munmap(address, blocks[i].size);
  close(blocks[i].fd);
  blocks[i].address = NULL;
}

int rpcmem_to_fd(void *address) { return blocks[find(address)].fd; }

void remote_register_buf_attr2(void *address, size_t size, int fd, int attributes) {}
