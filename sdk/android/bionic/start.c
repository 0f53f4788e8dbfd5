/* The start of a program on Android, which the NDK's crtbegin_dynamic.o would supply. */
#include "bionic.h"

int main(int, char **, char **);

/* The dynamic linker has run the constructors, and nothing here has a destructor. */
struct constructors {
  void *unused[5];
};
void __libc_init(void *arguments, void (*at_exit)(void), int (*)(int, char **, char **),
                 const struct constructors *) __attribute__((noreturn));

__attribute__((used)) static void start(void *arguments) {
  static const struct constructors none;
  __libc_init(arguments, NULL, main, &none);
}

__asm__(".text\n"
        ".globl _start\n"
        "_start:\n"
        "  mov x29, #0\n"
        "  mov x30, #0\n"
        "  mov x0, sp\n"
        "  b start\n");
