/*
 * Prints what the library costs a process on Linux, as JSON.
 *   costs call                            the time of a run, and the memory that a large one takes
 *   costs cycles COUNT [LIBRARY_DIR]      what is left after opening, using and closing models
 */
#define _GNU_SOURCE /* NOLINT: for clock_gettime */
#include <dirent.h>
#include <time.h>

#include "check.h"

static long status(const char *field) {
  char line[256];
  long value = -1;
  FILE *file = fopen("/proc/self/status", "r");
  CHECK(file);
  while (value < 0 && fgets(line, sizeof line, file)) {
    value = strstr(line, field) == line ? strtol(line + strlen(field), NULL, 10) : -1;
  }
  fclose(file);
  return value;
}

static long descriptors(void) {
  long count = 0;
  DIR *folder = opendir("/proc/self/fd");
  CHECK(folder);
  while (readdir(folder)) {
    count++;
  }
  closedir(folder);
  return count;
}

static long mapped_artifacts(void) {
  char line[4096];
  long count = 0;
  FILE *file = fopen("/proc/self/maps", "r");
  CHECK(file);
  while (fgets(line, sizeof line, file)) {
    count += strstr(line, ".seam\n") != NULL;
  }
  fclose(file);
  return count;
}

static double cpu_microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return ((double)now.tv_sec * 1e6) + ((double)now.tv_nsec / 1e3);
}

/* The whole of a run that computes next to nothing is a bound on what the call adds. */
static void call(void) {
  enum { SMALL = 19, LARGE = 16 << 20, RUNS = 200000 };
  float *x = malloc(LARGE * sizeof *x);
  float *y = malloc(LARGE * sizeof *y);
  CHECK(x && y);
  for (int i = 0; i < LARGE; i++) {
    x[i] = y[i] = 1;
  }
  seam_model *model = opened("small.seam");
  seam_tensor in = floats("x", x, SMALL);
  seam_tensor out = floats("y", y, SMALL);
  const double start = cpu_microseconds();
  for (int i = 0; i < RUNS; i++) {
    OK(seam_run(model, &in, 1, &out, 1, NULL));
  }
  const double each = (cpu_microseconds() - start) / RUNS;
  seam_close(model);

  /* A copy of either tensor would touch 64 MiB more. */
  const long before = status("VmHWM:");
  model = opened("large.seam");
  in = floats("x", x, LARGE);
  out = floats("y", y, LARGE);
  OK(seam_run(model, &in, 1, &out, 1, NULL));
  CHECK(y[LARGE - 1] == 2);
  printf("{\"microseconds\": %.3f, \"grown_kib\": %ld}\n", each, status("VmHWM:") - before);
  seam_close(model);
  free(x);
  free(y);
}

static void cycle(const seam_options *options) {
  static float picture[128 * 128];
  seam_model *model = NULL;
  seam_signature signature = {.size = sizeof signature};
  seam_info info = {.size = sizeof info};
  OK(seam_open("finder.seam", options, &model));
  OK(seam_get_info(model, &info));
  OK(seam_get_signature(model, NULL, &signature));
  seam_tensor in = signature.inputs[0];
  seam_tensor out = signature.outputs[0];
  in.data = picture;
  /* The emulator would take hours. */
  if (!options->library_dir) {
    OK(seam_run(model, &in, 1, &out, 1, NULL));
  }
  seam_close(model);
  FAILS(seam_open("finder.onnx", options, &model), SEAM_ERROR_ARTIFACT, "");
  if (options->library_dir) {
    return;
  }

  seam_answer *answer = NULL;
  seam_chunk chunk = {.size = sizeof chunk};
  OK(seam_open("tiny.seam", options, &model));
  OK(seam_generate(model, &(seam_request){.size = sizeof(seam_request), .prompt = "Hi"}, &answer));
  OK(seam_answer_next(answer, -1, &chunk));
  seam_answer_close(answer);
  seam_close(model);
}

/* Returns the least resident memory seen after a cycle, which is that after a collection. */
static long cycles(long count, const seam_options *options) {
  long least = -1;
  for (long i = 0; i < count; i++) {
    cycle(options);
    const long now = status("RssAnon:");
    least = least < 0 || now < least ? now : least;
  }
  return least;
}

static void leaks(long count, const char *library_dir) {
  const seam_engine engine = library_dir ? SEAM_ENGINE_EMULATOR : SEAM_ENGINE_AUTO;
  const seam_options options = {sizeof options, engine, 2, .library_dir = library_dir};
  cycles(count / 10, &options);
  const long early = cycles(count / 10, &options);
  const long files = descriptors();
  const long threads = status("Threads:");
  cycles(count - (3 * (count / 10)), &options);
  const long late = cycles(count / 10, &options);
  printf("{\"grown_kib\": %ld, \"descriptors\": %ld, \"threads\": %ld, \"mappings\": %ld}\n",
         late - early, descriptors() - files, status("Threads:") - threads, mapped_artifacts());
}

int main(int argc, char **argv) {
  if (argc > 2) {
    leaks(strtol(argv[2], NULL, 10), argv[3]);
  } else {
    call();
  }
  return 0;
}
